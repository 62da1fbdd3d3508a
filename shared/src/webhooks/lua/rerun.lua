-- Sends events again, through the gate. A waiting delivery is left alone, so two calls at once send once.
-- Arguments: `replay` or `resend`; then for each delivery the event's id and the lane. Replay takes dead deliveries.
--   Resend takes finished ones too, and makes those that the endpoint missed.
-- Reply: how many will be sent; the gate's reply.
local deliveries = require('deliveries')
local admission = require('admission')
local gate = require('gate')
local record = require('record')
local script = require('script')

local is_resend, named, sent = script.take(1) == 'resend', {}, 0
while script.more() do
  local id, name = script.take(2)
  local header = record.header(id)
  if header then
    named[#named + 1] = { id = id, name = name, header = header }
  end
end
-- They go in the order of posting, whatever order they died in.
table.sort(named, function(one, other) return one.header.created < other.header.created end)

---@param id string
---@param name string
---@param header Header
---@return Delivery?
local function next_run(id, name, header)
  local delivery = deliveries.find(id, name)
  if not delivery then
    return is_resend and deliveries.add(id, name, header) or nil
  elseif delivery.state == 'dead' or (is_resend and delivery.state ~= 'waiting') then
    return deliveries.rerun(delivery)
  end
  return nil
end

for _, each in ipairs(named) do
  local name, header = each.name, each.header
  local is_open = string.sub(name, 1, 4) == 'fan_' and admission.fan_out_lane(name) or admission.open_lanes({ name })[1]
  local delivery = is_open and next_run(each.id, name, header)
  if delivery then
    gate.admit(name, delivery.job, header.due <= script.now, delivery.place, delivery.attempts + 1, header)
    sent = sent + 1
  end
end
return { sent, gate.run() }
