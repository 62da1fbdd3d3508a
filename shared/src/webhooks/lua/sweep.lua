-- Moves the lanes whose time has come, and mends grants that a crash left without a job.
-- Reply: the gate's; the wait until the next sweep is needed; whether work waits for room; how many notices wait;
--   the jobs that BullMQ failed without a word to us.
local gate = require('gate')
local keys = require('keys')
local parking = require('parking')
local record = require('record')
local script = require('script')

---@param index string
---@return string[]
local function overdue(index)
  return redis.call('ZRANGE', index, '-inf', script.text(script.now), 'BYSCORE', 'LIMIT', '0', '500')
end

for _, member in ipairs(overdue(keys.due)) do
  if string.sub(member, 1, 1) == '@' then
    gate.tenant(string.sub(member, 2))
  else
    gate.find(member)
  end
end

local stuck, failed = {}, {}
for _, job in ipairs(overdue(keys.granted)) do
  local place = parking.find(job)
  local delivery = (place == 'missing' or place == 'failed') and record.of_job(job)
  redis.call('ZADD', keys.granted, script.text(script.now + gate.CHECK_AFTER), job)
  if place == 'delayed' then
    stuck[#stuck + 1] = job
  elseif delivery and place == 'missing' then
    -- The new job counts its starts afresh.
    delivery.holder, delivery.running = 0, false
    record.save(delivery)
    gate.add_job(delivery, false)
  elseif delivery then
    gate.release(delivery)
    delivery.cause = 'worker_crashed'
    record.settle(delivery, 'dead')
    failed[#failed + 1] = { job, 0, delivery.attempts + 1, delivery.header.tenant, delivery.header.trace }
  end
end
parking.promote(stuck)

local reply = gate.run()
local next_sweep = script.sooner(script.first_score(keys.due), script.first_score(keys.granted))
local is_crowded = gate.room.crowded_at > script.now - script.SECOND / 2
return { reply, script.wait_until(next_sweep), is_crowded, redis.call('LLEN', keys.notices), failed }
