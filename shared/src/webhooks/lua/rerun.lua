-- Sends events again, through the gate. A waiting delivery is left alone, so two calls at once send once.
-- Arguments: `replay` or `resend`; then for each delivery the event's id and the lane. Replay takes dead deliveries.
--   Resend takes finished ones too, and makes those that the endpoint missed.
-- Reply: how many will be sent; the gate's reply.
local deliveries = require('deliveries')
local fanout = require('fanout')
local gate = require('gate')
local record = require('record')
local script = require('script')

local is_resend, sent = script.take(1) == 'resend', 0

while script.more() do
  local id, name = script.take(2)
  local lanes = string.sub(name, 1, 4) == 'fan_' and { fanout.lane(name) } or fanout.open_lanes({ name })
  local delivery, header = deliveries.find(id, name)
  if #lanes > 0 and delivery and (delivery.state == 'dead' or (is_resend and delivery.state ~= 'waiting')) then
    deliveries.rerun(delivery)
    gate.admit(name, delivery.job, delivery.header.due <= script.now, delivery.place, delivery.attempts + 1, delivery.header)
    sent = sent + 1
  elseif #lanes > 0 and header and not delivery and is_resend then
    record.extend(id, header, lanes)
    fanout.admit(id, header, lanes)
    sent = sent + 1
  end
end
return { sent, gate.run() }
