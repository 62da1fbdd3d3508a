-- Deletes a dead letter: its delivery is cancelled, and its record becomes history once nothing else needs it.
-- Arguments: the record's id, the lane.
-- Reply: whether it was dead.
local deliveries = require('deliveries')
local script = require('script')

local delivery = deliveries.find(script.take(2))
if not delivery or delivery.state ~= 'dead' then
  return false
end
deliveries.close(delivery, 'cancelled')
script.flush()
return true
