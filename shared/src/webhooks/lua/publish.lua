-- Stores requests' events and brings their deliveries to the gate. Each request is stored whole or not at all.
-- Arguments, for each request: a count of events; then each event's id, packed header, sealed body and packed plan.
-- Reply: each request's verdict, packed; then the gate's reply.
local admission = require('admission')
local gate = require('gate')
local keys = require('keys')
local record = require('record')
local script = require('script')

--- Where events go. Many share one plan, so each is worked out once.
---@class Plan
---@field is_stale boolean it was matched against routes that have changed since
---@field is_void boolean its tenant was deleted while it waited on the broker
---@field lanes string[]
---@field deliveries string[]

---@type table<string, Plan>
local plans = {}

---@param packed string
---@return Plan
local function read_plan(packed)
  local tenant, version, accepted, fan_out, lanes = unpack(cmsgpack.unpack(packed))
  lanes = fan_out ~= '' and { admission.fan_out_lane(fan_out) } or admission.open_lanes(lanes)
  plans[packed] = {
    is_stale = version ~= '' and version ~= (redis.call('GET', keys.tenant_routes_version(tenant)) or 'none'),
    is_void = record.was_erased(tenant, accepted),
    lanes = lanes,
    deliveries = record.new_deliveries(lanes),
  }
  return plans[packed]
end

---@param count integer
---@return 'stored'|'stale'|{ conflict: integer } verdict
local function store_request(count)
  local new, refusal = {}, nil
  for index = 1, count do
    local id, packed_header, body, packed_plan = script.take(4)
    local plan = plans[packed_plan] or read_plan(packed_plan)
    local header = record.name_header(script.stamp(), cmsgpack.unpack(packed_header))
    local taken = record.fingerprint(id)
    if plan.is_stale or (taken and taken ~= header.fingerprint) then
      refusal = plan.is_stale and 'stale' or { conflict = index - 1 }
    elseif not taken and not plan.is_void then
      new[#new + 1] = { id, header, packed_header, body, plan }
    end
  end
  if refusal then
    return refusal
  end
  for index = 1, #new do
    local id, header, packed_header, body, plan = unpack(new[index])
    record.create(id, header, packed_header, body, plan.deliveries)
    admission.admit(id, header, plan.lanes)
  end
  return 'stored'
end

local verdicts = {}
while script.more() do
  verdicts[#verdicts + 1] = store_request(script.number())
end
return { cmsgpack.pack(verdicts), gate.run() }
