-- Brings an event's deliveries to the gate. Publishing does so for a few endpoints, and an EVENT_PROCESSING job for many.
local gate = require('gate')
local limits = require('limits')

local admission = {}

--- Those of these lanes that still collect events.
---@param names string[]
---@return string[]
function admission.open_lanes(names)
  local open = {}
  for _, name in ipairs(names) do
    local lane = gate.find(name)
    if lane and not limits.is_closing(lane) then
      open[#open + 1] = name
    end
  end
  return open
end

--- The lane for a tenant's EVENT_PROCESSING jobs, which keeps them in order. It belongs to no real tenant, so that no
--- limit or hung endpoint holds them up.
---@param name string
---@return string
function admission.fan_out_lane(name)
  gate.find(name, '')
  return name
end

--- Brings an event's new deliveries to the gate.
---@param id string
---@param header Header
---@param lanes string[]
function admission.admit(id, header, lanes)
  for index = 1, #lanes do
    local lane = lanes[index]
    gate.admit(lane, id .. '.' .. lane .. '.1', header.due == header.created, header.due, 1, header)
  end
end

return admission
