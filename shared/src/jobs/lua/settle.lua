-- A worker says how a job's attempt ended.
local claims = require('desk').claims
local record = require('record')
local script = require('script')

---@class Keeping
---@field keep_completed? integer
---@field keep_failed? integer
---@field retention integer seconds

---@param job string
---@param attempt string sealed; empty if none is spent
---@param policy Keeping
---@param state string this and the rest are the fields of `Report` in `booth/mod.rs`
---@return boolean counts
return function(job, attempt, policy, state, number, tenant, size, due, code, retry_in)
  local id, lane, run = record.split_job_id(job)
  claims:set(job, false)
  if state == 'completed' then
    record.complete(id, lane, run, attempt, number, tenant, size, due)
    if policy.keep_completed then
      require('keep').completed(id, lane, policy.keep_completed, policy.retention)
    end
    return true
  end

  local deliveries = require('deliveries')
  local delivery = assert(deliveries.of_job(job))
  if attempt ~= '' then
    deliveries.log_failure(delivery, attempt, state == 'waiting')
  end
  if state == 'waiting' then
    delivery.place = script.now + retry_in
    deliveries.save(delivery)
  else
    deliveries.bury(delivery, code)
    if policy.keep_failed then
      require('keep').failed(lane, policy.keep_failed)
    end
  end
  return true
end
