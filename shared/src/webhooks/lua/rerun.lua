-- Sends events again, through the gate. A pending delivery is left alone, so two calls at once send once.
-- Arguments: `replay` or `resend`; then for each delivery the event's id and the lane. Replay takes dead deliveries.
--   Resend takes finished ones too, and makes those that the endpoint missed.
-- Reply: how many will be sent; the gate's reply.
local gate = require('gate')
local limits = require('limits')
local record = require('record')
local script = require('script')

local mode = script.take(1)
local sent = 0

while script.more() do
  local id, name = script.take(2)
  local delivery, header = record.delivery(id, name)
  local lane = gate.find(name)
  local is_wanted = delivery and (delivery.state == 'dead' or (mode == 'resend' and not record.is_pending(delivery)))
  if lane and not limits.is_closing(lane) and header then
    if delivery and is_wanted then
      record.rerun(delivery)
      gate.admit(delivery, true)
      sent = sent + 1
    elseif not delivery and mode == 'resend' then
      delivery = record.new_delivery(id, name, header)
      delivery.place = math.max(script.stamp(), header.due)
      record.extend(id, header, { delivery })
      gate.admit(delivery, header.due <= script.now)
      sent = sent + 1
    end
  end
end
return { sent, gate.run() }
