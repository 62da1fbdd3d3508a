-- Says why deliveries have not been sent, and when they should be. It changes nothing.
-- Arguments: the jobs' ids.
-- Reply, for each: the reason (or `active`, or the status of a closing lane) and the expected wait, either of which may be false.
local deliveries = require('deliveries')
local gate = require('gate')
local health = require('health')
local keys = require('keys')
local limits = require('limits')
local script = require('script')

---@param lane Lane
---@param tenant Tenant
---@return string
local function bottleneck(lane, tenant)
  local reason = lane.has_turn and limits.hold_tenant(tenant, gate.room) or limits.hold_lane(lane, tenant, gate.room)
  -- Slots that only wait for their time are the rate's doing.
  if reason == 'slots' and lane.last_slot <= script.now then
    return lane.probes and 'breaker' or 'slots'
  end
  local is_tenants = reason == 'tenant_limit' or (tenant.spacing or 0) > lane.spacing
  return is_tenants and 'tenant_limit' or 'rate_limit'
end

---@param job string
---@return string? reason, number? at
local function explain(job)
  local delivery = deliveries.of_job(job)
  if not delivery or delivery.state ~= 'waiting' then
    return nil
  elseif (gate.claims:holder(job) or 0) > 0 then
    return 'active'
  end
  local lane = gate.lane(delivery.lane)
  local tenant = gate.tenant(lane.tenant)
  if limits.is_closing(lane) then
    return lane.status
  end
  local held, ends = health.hold(lane)
  if held == 'pause' then
    return held
  elseif delivery.place > math.max(ends or 0, script.now) then
    return delivery.tries > 0 and 'retry' or 'delay', delivery.place
  end
  local ahead = redis.call('ZRANK', keys.line(delivery.lane), job)
  local first = limits.tenant_slot(tenant, limits.lane_slot(lane, math.max(ends or 0, script.now)))
  if not ahead then
    return held or 'worker', first
  end
  local spacing = math.max(lane.spacing, (tenant.spacing or 0) * math.max(tenant.turns, 1))
  return held or bottleneck(lane, tenant), first + (ahead + lane.unstarted) * spacing
end

local answers = {}
while script.more() do
  local reason, at = explain((script.take(1)))
  answers[#answers + 1] = { reason or false, script.wait_until(at) }
end
return answers
