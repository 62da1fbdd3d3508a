-- Drops a processor's oldest finished or dead jobs, if it keeps only so many.
local deliveries = require('deliveries')
local erasure = require('erasure')
local keys = require('keys')
local record = require('record')
local script = require('script')

local keep = {}

---@param id string
local function drop(id)
  -- The indexes must be up to date before anything is taken out of them.
  script.flush()
  local header = record.header(id)
  if header then
    erasure.expire(id, header)
  end
end

---@param id string
---@param lane string
---@param most integer
---@param retention integer seconds
function keep.completed(id, lane, most, retention)
  local list = keys.lane_completed(lane)
  for _ = 1, math.min(redis.call('LPUSH', list, id) - most, 10) do
    drop(redis.call('RPOP', list))
  end
  redis.call('EXPIRE', list, script.text(retention))
end

---@param lane string
---@param most integer
function keep.failed(lane, most)
  local excess = math.min(redis.call('ZCARD', keys.lane_dead(lane)) - most, 10)
  for _, letter in ipairs(excess > 0 and redis.call('ZRANGE', keys.lane_dead(lane), '0', script.text(excess - 1)) or {}) do
    drop(deliveries.of_letter(letter).id)
  end
end

return keep
