-- Takes the right to call a shift. The shift clears it when it starts, and it runs out if none does.
-- Arguments: how many shifts are enough.
-- Reply: whether to ring.
local keys = require('keys')
local script = require('script')
local shifts = require('shifts')

return shifts.on_duty() < script.number() and redis.call('SET', keys.shift_called, '1', 'NX', 'EX', '5') ~= false
