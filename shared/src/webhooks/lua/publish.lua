-- Stores requests' events and brings their deliveries to the gate. Each request is stored whole or not at all.
-- Arguments, for each request: a count of events, then each event as `read_event` takes it.
-- Reply: for each request a verdict and the index of the event at fault; then the gate's reply.
local fanout = require('fanout')
local gate = require('gate')
local keys = require('keys')
local record = require('record')
local script = require('script')

local function read_event()
  local event = record.take_request()
  -- The version of the routes that were matched against, or empty if there was no matching.
  event.version, event.header.note, event.fan_out = script.take(3)
  event.lanes = script.list()
  return event
end

---@type table<string, string>
local versions = {}

---@param events table[]
---@return string? verdict, integer? index
local function objection(events)
  for index, event in ipairs(events) do
    local tenant = event.header.tenant
    versions[tenant] = versions[tenant] or redis.call('GET', keys.tenant_routes_version(tenant)) or 'none'
    if event.version ~= '' and event.version ~= versions[tenant] then
      return 'stale', index
    end
    event.taken = record.fingerprint(event.id)
    if event.taken and event.taken ~= event.header.fingerprint then
      return 'conflict', index
    end
  end
  return nil
end

---@param event table
local function store(event)
  local header = event.header
  local deliveries = event.fan_out ~= '' and fanout.later(event.id, header, event.fan_out)
    or fanout.to(event.id, header, event.lanes)
  record.create(event.id, header, event.body, deliveries)
end

local verdicts = {}
while script.more() do
  local events = {}
  for index = 1, script.number() do
    events[index] = read_event()
  end
  local verdict, index = objection(events)
  for _, event in ipairs(verdict and {} or events) do
    if not event.taken and not record.was_erased(event.header.tenant, event.accepted) then
      store(event)
    end
  end
  verdicts[#verdicts + 1] = { verdict or 'stored', (index or 1) - 1 }
end
return { verdicts, gate.run() }
