-- What scripts ask of the roster that `shift/roster.lua` keeps.
local keys = require('keys')
local script = require('script')

local shifts = {}

---@return integer
function shifts.on_duty()
  return redis.call('ZCOUNT', keys.shifts, script.text(script.now), '+inf')
end

return shifts
