-- Reads what a resend needs to know of events.
-- Arguments: a lane; then the events' ids.
-- Reply, for each that exists: its id, tenant, type and note, and whether it has a delivery in that lane.
local deliveries = require('deliveries')
local script = require('script')

local lane, events = script.take(1), {}
while script.more() do
  local id = script.take(1)
  local delivery, header = deliveries.find(id, lane)
  if header then
    events[#events + 1] = { id, header.tenant, header.type, header.note, delivery and 1 or 0 }
  end
end
return events
