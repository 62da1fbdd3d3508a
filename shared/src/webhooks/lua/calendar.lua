-- The slots booked under a tenant's limit, in order. Its lanes book at their own paces, so a slow one's slot may lie
-- well ahead, and faster ones fill the time before it.
local calendar = {}

---@param tenant Tenant
---@return number[]
local function slots_of(tenant)
  tenant.slots = tenant.slots or {}
  return tenant.slots
end

--- The first time from `earliest` on that keeps its distance from every booked slot, and its position among them.
---@param tenant Tenant
---@param earliest number
---@return number, integer
function calendar.first_free(tenant, earliest)
  local slots, spacing = slots_of(tenant), math.ceil(tenant.spacing)
  for position, slot in ipairs(slots) do
    if earliest <= slot - spacing then
      return earliest, position
    elseif earliest < slot + spacing then
      earliest = slot + spacing
    end
  end
  return earliest, #slots + 1
end

---@param tenant Tenant
---@param slot number one that is free
---@param past number nothing will be booked before this
function calendar.book(tenant, slot, past)
  local slots = slots_of(tenant)
  while slots[2] and slots[2] <= past do
    table.remove(slots, 1)
  end
  local _, position = calendar.first_free(tenant, slot)
  table.insert(slots, position, slot)
end

---@param tenant Tenant
---@param unused number
function calendar.give_back(tenant, unused)
  for position, slot in ipairs(slots_of(tenant)) do
    if slot == unused then
      table.remove(tenant.slots, position)
      return
    end
  end
end

return calendar
