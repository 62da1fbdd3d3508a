-- Jobs that BullMQ holds until a script lets them go. A parked job is one delayed until the year 2100.
--
-- Promoting one lowers its score in BullMQ's delayed set, and BullMQ's next fetch does the rest. That is the only write
-- to BullMQ's jobs outside its own scripts: it lets a grant and its promotion be one atomic step.
local script = require('script')

local parking = {}

--- BullMQ scores a delayed job as its due time in milliseconds, times 4096.
local PARKED_FROM = '1.6e16'
local AT_ONCE = 2000

---@param name string
---@return string
local function queue_key(name)
  return KEYS[1] .. 'webhooks:' .. name
end

--- Lets jobs go, in this order. A stamp, read as a score, is decades ago on any worker's clock.
---@param jobs string[]
---@return boolean all_were_parked
function parking.promote(jobs)
  local promoted = 0
  for first = 1, #jobs, AT_ONCE do
    local scored = {}
    for index = first, math.min(first + AT_ONCE - 1, #jobs) do
      scored[#scored + 1], scored[#scored + 2] = script.text(script.stamp()), jobs[index]
    end
    promoted = promoted + redis.call('ZADD', queue_key('delayed'), 'XX', 'CH', unpack(scored))
  end
  if promoted > 0 then
    script.later('ZADD', queue_key('marker'), '0', '0')
  end
  return promoted == #jobs
end

--- Whether promoted jobs have yet to join the waiting list, so that a job added to it now would overtake them.
---@return boolean
function parking.has_unfetched()
  return redis.call('ZCOUNT', queue_key('delayed'), '-inf', PARKED_FROM) > 0
end

---@param job string
---@return 'missing'|'failed'|'delayed'|'moving'
function parking.find(job)
  if redis.call('EXISTS', queue_key(job)) == 0 then
    return 'missing'
  elseif redis.call('ZSCORE', queue_key('delayed'), job) then
    return 'delayed'
  end
  return redis.call('ZSCORE', queue_key('failed'), job) and 'failed' or 'moving'
end

--- One page of the parked jobs.
---@param cursor string
---@return string next_cursor, string[] jobs
function parking.scan(cursor)
  local page, jobs = redis.call('ZSCAN', queue_key('delayed'), cursor, 'COUNT', '200'), {}
  for index = 1, #page[2], 2 do
    if tonumber(page[2][index + 1]) >= tonumber(PARKED_FROM) then
      jobs[#jobs + 1] = page[2][index]
    end
  end
  return page[1], jobs
end

return parking
