-- Cancels a job that is neither running nor finished.
-- Arguments: its id and its processor.
-- Reply: its state afterwards, packed, or false if there is no such job.
local deliveries = require('deliveries')
local keys = require('keys')
local script = require('script')

local delivery = deliveries.find(script.take(2))
if not delivery then
  return false
elseif redis.call('HEXISTS', keys.job_claims, delivery.job) == 1 then
  return cmsgpack.pack('active')
elseif delivery.state == 'waiting' then
  deliveries.close(delivery, 'cancelled')
  script.later('SADD', keys.litter, delivery.job)
  script.flush()
end
return cmsgpack.pack(delivery.state)
