-- Says why deliveries have not been sent, and when they should be. It changes nothing.
-- Arguments: the jobs' ids.
-- Reply, for each: how it stands, packed for `Standing` in `history.rs`; the expected wait, or false.
local deliveries = require('deliveries')
local gate = require('gate')
local health = require('health')
local keys = require('keys')
local limits = require('limits')
local script = require('script')
local shifts = require('shifts')

---@param lane Lane
---@param tenant Tenant
---@return string
local function bottleneck(lane, tenant)
  if lane.unstarted > 0 and shifts.on_duty() == 0 then
    return 'worker'
  end
  local reason = lane.has_turn and limits.hold_tenant(tenant, gate.room) or limits.hold_lane(lane, tenant, gate.room)
  -- Slots that only wait for their time are the rate's doing.
  if reason == 'slots' and lane.last_slot <= script.now then
    return lane.probes and 'breaker' or 'slots'
  end
  local is_tenants = reason == 'tenant_limit' or (tenant.spacing or 0) > lane.spacing
  return is_tenants and 'tenant_limit' or 'rate_limit'
end

--- The time from one of a backlog's requests to the next.
---@param lane Lane
---@param tenant Tenant
---@return number
local function pace(lane, tenant)
  local shared = (tenant.spacing or 0) * math.max(tenant.turns, 1)
  return math.max(lane.spacing, shared, lane.probes and 0 or (lane.took or 0) / health.slots(lane))
end

---@param job string
---@return string|{ waiting: string } standing, number? at
local function explain(job)
  local delivery = deliveries.of_job(job)
  if not delivery or delivery.state ~= 'waiting' then
    return 'settled'
  elseif (gate.claims:holder(job) or 0) > 0 then
    return 'active'
  end
  local lane = gate.lane(delivery.lane)
  local tenant = gate.tenant(lane.tenant)
  local held, ends = health.hold(lane)
  if limits.is_closing(lane) then
    return lane.status
  elseif held == 'pause' then
    return { waiting = held }
  end

  local ahead = redis.call('ZRANK', keys.line(delivery.lane), job)
  local first = limits.tenant_slot(tenant, limits.lane_slot(lane, math.max(ends or 0, script.now)))
  if not ahead then
    return { waiting = held or 'worker' }, math.max(first, delivery.place)
  end
  local turn = first + (ahead + lane.unstarted) * pace(lane, tenant)
  if delivery.place > math.max(ends or 0, script.now) then
    return { waiting = delivery.tries > 0 and 'retry' or 'delay' }, math.max(turn, delivery.place)
  end
  return { waiting = held or bottleneck(lane, tenant) }, turn
end

local answers = {}
while script.more() do
  local standing, at = explain((script.take(1)))
  answers[#answers + 1] = { cmsgpack.pack(standing), script.wait_until(at) }
end
return answers
