-- Adds deliveries to a stored event, leaving out any that an earlier try made.
-- Arguments: the event's id, then the lanes.
-- Reply: the gate's.
local admission = require('admission')
local gate = require('gate')
local keys = require('keys')
local record = require('record')
local script = require('script')

local id, names = script.take(1), {}
while script.more() do
  local name = script.take(1)
  if redis.call('HEXISTS', keys.record(id), 'd:' .. name) == 0 then
    names[#names + 1] = name
  end
end
local header = record.header(id)
if header then
  local lanes = admission.open_lanes(names)
  record.extend(id, header, lanes)
  admission.admit(id, header, lanes)
end
return gate.run()
