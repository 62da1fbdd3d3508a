-- Takes the right to set a timer, unless one is set that rings in time.
-- Arguments: milliseconds until it would ring; until it must have.
-- Reply: whether to set it.
local keys = require('keys')
local script = require('script')

-- The key ends before its timer rings, or the shift that it starts could take it for a timer still to come.
local EARLY = 500
local lifetime, longest = script.number() - EARLY, script.number() - EARLY
local left = redis.call('PTTL', keys.shift_timer)
if left > 0 and left <= math.max(lifetime, longest) then
  return false
end
redis.call('SET', keys.shift_timer, '1', 'PX', script.text(lifetime))
return true
