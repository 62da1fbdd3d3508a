-- Adds deliveries to a stored event, leaving out any that an earlier try made.
-- Arguments: the event's id, a list of lanes.
-- Reply: the gate's.
local fanout = require('fanout')
local gate = require('gate')
local record = require('record')
local script = require('script')

local id, lanes = script.take(1), {}
for _, lane in ipairs(script.list()) do
  if not record.delivery(id, lane) then
    lanes[#lanes + 1] = lane
  end
end
local header = record.header(id)
if header then
  record.extend(id, header, fanout.to(id, header, lanes))
end
return gate.run()
