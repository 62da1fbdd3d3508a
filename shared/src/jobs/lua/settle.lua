-- A worker says how a job's attempt ended.
local claims = require('desk').claims
local keys = require('keys')
local record = require('record')
local script = require('script')

---@class Keep
---@field keep_completed? integer
---@field keep_failed? integer
---@field retention integer seconds

---@param id string
local function drop(id)
  -- The indexes must be up to date before anything is taken out of them.
  script.flush()
  local header = record.header(id)
  if header then
    record.erase(id, header, 'aged', error)
  end
end

---@param id string
---@param lane string
---@param keep Keep
local function keep_completed(id, lane, keep)
  local list = keys.lane_completed(lane)
  for _ = 1, math.min(redis.call('LPUSH', list, id) - keep.keep_completed, 10) do
    drop(redis.call('RPOP', list))
  end
  redis.call('EXPIRE', list, script.text(keep.retention))
end

---@param lane string
---@param keep Keep
local function keep_failed(lane, keep)
  local excess = math.min(redis.call('ZCARD', keys.lane_dead(lane)) - keep.keep_failed, 10)
  for _, letter in ipairs(excess > 0 and redis.call('ZRANGE', keys.lane_dead(lane), '0', script.text(excess - 1)) or {}) do
    drop((record.split_job_id(letter)))
  end
end

---@param report any[] as `Report` in `booth/mod.rs` is packed
---@param attempt string sealed; empty if none is spent
---@param keep Keep
return function(report, attempt, keep)
  local job, _, state, number, tenant, size, due, _, code, retry_in = unpack(report)
  local id, lane = record.split_job_id(job)
  claims:set(job, false)
  if state == 'completed' then
    record.complete(job, attempt, number, tenant, size, due)
    if keep.keep_completed then
      keep_completed(id, lane, keep)
    end
    return
  end

  local delivery = assert(record.of_job(job))
  if attempt ~= '' then
    record.log_failure(delivery, attempt, state == 'waiting')
  end
  if state == 'waiting' then
    delivery.place = script.now + retry_in
    record.save(delivery)
  else
    record.bury(delivery, code)
    if keep.keep_failed then
      keep_failed(lane, keep)
    end
  end
end
