-- Cancels a job that is neither running nor finished.
-- Arguments: its id and its processor.
-- Reply: its state afterwards, or false if there is no such job.
local keys = require('keys')
local record = require('record')
local script = require('script')

local delivery = record.delivery(script.take(2))
if not delivery then
  return false
elseif redis.call('HEXISTS', keys.job_claims, delivery.job) == 1 then
  return 'active'
elseif delivery.state == 'waiting' then
  record.close(delivery, 'cancelled')
  script.later('SADD', keys.litter, delivery.job)
  script.flush()
end
return delivery.state
