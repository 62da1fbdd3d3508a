-- Moves the lanes whose time has come, and mends grants that a crash left without a job.
-- Reply: the gate's; the wait until the next sweep is needed; whether work waits for room; whether it might with one
--   shift fewer; whether notices wait; the jobs that BullMQ failed without a word to us.
local deliveries = require('deliveries')
local gate = require('gate')
local keys = require('keys')
local limits = require('limits')
local parking = require('parking')
local script = require('script')

local room, failed = gate.room, {}

for _, member in ipairs(redis.call('ZRANGE', keys.due, '-inf', script.text(script.now), 'BYSCORE', 'LIMIT', '0', '500')) do
  if string.sub(member, 1, 1) == '@' then
    gate.tenant(string.sub(member, 2))
  else
    gate.find(member)
  end
end

--- A job that is only about to be added gets added twice, which BullMQ ignores.
---@param job string
local function mend(job)
  local place = parking.find(job)
  local delivery = (place == 'missing' or place == 'failed') and deliveries.of_job(job)
  if place == 'delayed' then
    parking.promote({ job })
  elseif delivery and place == 'missing' then
    gate.claim(gate.lane(delivery.lane), job, 0)
    gate.add_job(job, 'now', delivery.attempts + 1, delivery.header)
  elseif delivery then
    gate.release(delivery.lane, job)
    deliveries.bury(delivery, 'worker_crashed')
    failed[#failed + 1] = gate.describe(job, 'now', delivery.attempts + 1, delivery.header)
  end
end

if room.out > 0 and room.check_at <= script.now then
  local page = redis.call('HSCAN', keys.claims, room.cursor or '0', 'COUNT', '500')
  room.cursor, room.check_at = page[1], script.now + gate.CHECK_EVERY
  for index = 1, #page[2], 2 do
    mend(page[2][index])
  end
end

local reply = gate.run()
local next_sweep = script.sooner(script.first_score(keys.due), room.out > 0 and room.check_at or nil)
local is_crowded = room.crowded_at > script.now - script.SECOND / 2
local has_notices = redis.call('EXISTS', keys.notices)
return { reply, script.wait_until(next_sweep), is_crowded, limits.needs_every_shift(room), has_notices, cmsgpack.pack(failed) }
