-- Promotes those of the next page of parked jobs that no line holds, such as one that was erased before it was parked.
local keys = require('keys')
local parking = require('parking')
local record = require('record')
local script = require('script')

local cursor, jobs = parking.scan(redis.call('HGET', keys.upkeep, 'audit') or '0')
local strays = {}
for _, job in ipairs(jobs) do
  local _, lane = record.split_job_id(job)
  if not redis.call('ZSCORE', keys.line(lane), job) then
    strays[#strays + 1] = job
  end
end
parking.promote(strays)
script.flush()
redis.call('HSET', keys.upkeep, 'audit', cursor)
