-- Keeps a shift on the roster for a few more seconds.
-- Arguments: its id; whether it has just begun.
-- Reply: how many are on; whether one of them began later; whether it answers a call.
local keys = require('keys')
local script = require('script')

local id, is_new = script.take(1), script.number() == 1

redis.call('ZREMRANGEBYSCORE', keys.shifts, '-inf', script.text(script.now))
redis.call('ZADD', keys.shifts, script.text(script.now + 3 * script.SECOND), id)
redis.call('EXPIRE', keys.shifts, '4')

-- One that has missed a few ticks may have died, so nothing is left to it.
local has_successor = false
for _, other in ipairs(redis.call('ZRANGE', keys.shifts, script.text(script.now + 2 * script.SECOND), '+inf', 'BYSCORE')) do
  has_successor = has_successor or other > id
end
return { redis.call('ZCARD', keys.shifts), has_successor, is_new and redis.call('DEL', keys.shift_called) }
