-- Takes the right to set a timer, unless one is set that rings no later.
-- Arguments: seconds from now.
-- Reply: whether to set it.
local keys = require('keys')
local script = require('script')

-- The key ends before its timer rings, or the shift that it starts could take it for a timer still to come.
local lifetime = script.number() * 1000 - 500
local left = redis.call('PTTL', keys.shift_timer)
if left > 0 and left <= lifetime then
  return false
end
redis.call('SET', keys.shift_timer, '1', 'PX', script.text(lifetime))
return true
