-- Keeps a shift on the roster for a few more seconds. A wake-up that is not wanted never gets on it, since others would
-- leave their work to it.
-- Arguments: its id; whether it has just begun; for a wake-up that has, how many shifts a call may bring on, or else 0.
-- Reply: how many are on, and whether one of them began later; or false if it is not wanted.
local keys = require('keys')
local script = require('script')

local id, is_new, most_shifts = script.take(1), script.number() == 1, script.number()

redis.call('ZREMRANGEBYSCORE', keys.shifts, '-inf', script.text(script.now))
local was_called = is_new and redis.call('DEL', keys.shift_called) == 1
if most_shifts > 0 and not redis.call('ZSCORE', keys.shifts, id)
  and redis.call('ZCARD', keys.shifts) >= (was_called and most_shifts or 1) then
  return false
end
redis.call('ZADD', keys.shifts, script.text(script.now + 3 * script.SECOND), id)
redis.call('EXPIRE', keys.shifts, '4')

-- One that has missed a few ticks may have died, so nothing is left to it.
local has_successor = false
for _, other in ipairs(redis.call('ZRANGE', keys.shifts, script.text(script.now + 2 * script.SECOND), '+inf', 'BYSCORE')) do
  has_successor = has_successor or other > id
end
return { redis.call('ZCARD', keys.shifts), has_successor }
