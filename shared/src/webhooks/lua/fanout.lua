-- Makes an event's deliveries. Publishing does so for a few endpoints, and an EVENT_PROCESSING job for many.
local gate = require('gate')
local limits = require('limits')
local record = require('record')

local fanout = {}

--- A new delivery, already at the gate, for each of these lanes that is open. The caller stores them.
---@param id string
---@param header Header
---@param lanes string[]
---@return Delivery[]
function fanout.to(id, header, lanes)
  local deliveries = {}
  for _, name in ipairs(lanes) do
    local lane = gate.find(name)
    if lane and not limits.is_closing(lane) then
      deliveries[#deliveries + 1] = record.new_delivery(id, name, header)
      gate.admit(deliveries[#deliveries], header.due == header.created)
    end
  end
  return deliveries
end

--- Leaves the matching to a job. A tenant's fan-outs share a lane, so they run in order; and that lane belongs to no
--- real tenant, so no limit or hung endpoint holds them up.
---@param id string
---@param header Header
---@param lane string
---@return Delivery[]
function fanout.later(id, header, lane)
  gate.find(lane, '')
  local delivery = record.new_delivery(id, lane, header)
  delivery.place = header.created
  gate.admit(delivery, true)
  return { delivery }
end

return fanout
