-- Keeps a sample of the figures, unless another process has just done so. A drain also notes its heartbeat.
-- Arguments: the sample; milliseconds between samples; how many to keep; seconds to keep them; whether this is a drain.
-- Reply: if the caller is to report to the cloud's metrics, the sample that was last reported; otherwise false.
local keys = require('keys')
local script = require('script')

local sample, interval, count, lifetime, is_drain = script.take(5)

if script.now >= tonumber(redis.call('HGET', keys.upkeep, 'sampled') or '0') + interval * 1e3 then
  redis.call('HSET', keys.upkeep, 'sampled', script.text(script.now))
  redis.call('RPUSH', keys.samples, sample)
  redis.call('LTRIM', keys.samples, '-' .. count, '-1')
  redis.call('EXPIRE', keys.samples, lifetime)
end
if is_drain == '0' then
  return false
end
local reported = redis.call('HGET', keys.upkeep, 'reported') or ''
redis.call('HSET', keys.upkeep, 'drained', script.text(script.now), 'reported', sample)
return reported
