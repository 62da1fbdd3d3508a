-- Follows the parking of jobs, to promote any whose turn came first.
-- Arguments: the jobs' ids, up to some thousands.
local keys = require('keys')
local parking = require('parking')
local script = require('script')

local granted = {}
for index, holder in ipairs(redis.call('HMGET', keys.claims, unpack(ARGV))) do
  if holder then
    granted[#granted + 1] = ARGV[index]
  end
end
parking.promote(granted)
script.flush()
