-- What an endpoint's replies say of it: Retry-After, fewer slots after timeouts, the breaker, and disabling.
local keys = require('keys')
local script = require('script')

local health = {}

local now = script.now
local FIRST_PROBE, LONGEST_PROBE = 2 * script.SECOND, 300 * script.SECOND
--- Its events are about other endpoints. None is published about its own, so they cannot set each other off.
local RESERVED_TENANT = '_bullhook'

---@class Health
---@field status 'active'|'paused'|'disabled'|'deleted'
---@field failures integer in a row
---@field failing_since? number
---@field last_failure? string its code
---@field retry_after? number
---@field reduced_slots? integer
---@field probes? integer how many have failed, while the breaker is open
---@field probe_at? number
---@field concern? integer its score among the watched lanes

---@class Policy
---@field breaker_failures integer
---@field disable_after number

---@param lane Lane
---@return string? reason, number? until
function health.hold(lane)
  local retry_after, probe_at = lane.retry_after or 0, lane.probe_at or 0
  if lane.status == 'paused' then
    return 'pause'
  elseif retry_after > now or probe_at > now then
    return retry_after >= probe_at and 'retry_after' or 'breaker', math.max(retry_after, probe_at)
  end
  return nil
end

---@param lane Lane
---@return integer
function health.slots(lane)
  return lane.probes and 1 or math.min(lane.concurrency, lane.reduced_slots or lane.concurrency)
end

--- Whether probes are as far apart as they get. By then it may be the probe's own payload that fails.
---@param lane Lane
---@return boolean
function health.has_probed_long(lane)
  return FIRST_PROBE * 2 ^ (lane.probes or 0) > LONGEST_PROBE
end

---@param lane Lane
function health.reset(lane)
  lane.failures, lane.failing_since, lane.last_failure, lane.probes, lane.probe_at = 0, nil, nil, nil, nil
end

--- Keeps the index of lanes that the figures and the dashboard look at, scored by how badly off each is.
---@param id string
---@param lane Lane
function health.watch(id, lane)
  local trouble = lane.status == 'disabled' and 4 or lane.probes and 5 or lane.failures > 0 and 3 or lane.status == 'paused' and 1
  local concern = lane.status ~= 'deleted' and trouble or lane.waiting > 0 and 2 or nil
  if concern and concern ~= lane.concern then
    script.later('ZADD', keys.watched, script.text(concern), id)
  elseif lane.concern and not concern then
    script.later('ZREM', keys.watched, id)
  end
  lane.concern = concern
end

--- Leaves an event for a shift to publish. `notices.rs` reads these fields.
---@param event_type string
---@param id string
---@param lane Lane
local function announce(event_type, id, lane)
  if lane.tenant ~= RESERVED_TENANT then
    redis.call('RPUSH', keys.notices, cmsgpack.pack({ event_type, id, lane.tenant, script.stamp(), lane.last_failure or '' }))
  end
end

---@param id string
---@param lane Lane
function health.succeeded(id, lane)
  if lane.probes then
    announce('endpoint.recovered', id, lane)
  end
  health.reset(lane)
  local doubled = lane.reduced_slots and lane.reduced_slots * 2
  lane.reduced_slots = doubled and doubled < lane.concurrency and doubled or nil
end

---@param id string
---@param lane Lane
---@param policy Policy
---@param code string
---@param retry_after number
---@param is_probe boolean
function health.failed(id, lane, policy, code, retry_after, is_probe)
  lane.failures, lane.failing_since, lane.last_failure = lane.failures + 1, lane.failing_since or now, code
  if retry_after > 0 then
    lane.retry_after = math.max(lane.retry_after or 0, now + retry_after)
  end
  if code == 'timeout' then
    lane.reduced_slots = math.ceil(health.slots(lane) / 2)
  end
  if lane.status == 'disabled' or lane.status == 'deleted' then
    return
  end
  if code == 'http_410' or (lane.probes and now - lane.failing_since >= policy.disable_after) then
    lane.status = 'disabled'
    script.tally('disabled')
    announce('endpoint.disabled', id, lane)
  elseif not lane.probes and lane.failures >= policy.breaker_failures then
    lane.probes, lane.probe_at = 0, now + FIRST_PROBE
    announce('endpoint.failing', id, lane)
  elseif lane.probes and is_probe then
    lane.probes = lane.probes + 1
    lane.probe_at = now + math.min(FIRST_PROBE * 2 ^ lane.probes, LONGEST_PROBE)
  end
end

return health
