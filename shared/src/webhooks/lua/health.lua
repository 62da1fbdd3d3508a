-- What an endpoint's replies say of it: Retry-After, fewer slots after timeouts, the breaker, and disabling.
local keys = require('keys')
local script = require('script')

local health = {}

local now = script.now
local FIRST_PROBE, LONGEST_PROBE = 2 * script.SECOND, 300 * script.SECOND
--- Replies that blame the request.
local REFUSALS = 'http_400 http_413 http_415 http_422'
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
---@field broke_at? number when the breaker opened
---@field is_reported? boolean the operator has been told that it fails, and not yet that it has recovered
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

--- Which of the due deliveries is to go next, from 0. That is the first, unless it may be the probe's own payload that
--- fails: the receiver says so, or probes are as far apart as they get. Then the newest alternates with each in turn.
---@param lane Lane
---@param due integer
---@return integer
function health.probe_position(lane, due)
  local probes = lane.probes
  if not probes or not (FIRST_PROBE * 2 ^ probes > LONGEST_PROBE or string.find(REFUSALS, lane.last_failure, 1, true)) then
    return 0
  end
  return probes % 2 == 1 and due - 1 or math.floor(probes / 2) % due
end

---@param lane Lane
function health.reset(lane)
  lane.failures, lane.failing_since, lane.last_failure = 0, nil, nil
  lane.probes, lane.probe_at, lane.broke_at = nil, nil, nil
end

--- How badly off a lane is. It is scored at twice that, plus one if it has a backlog.
local PAUSED, BEHIND, DEGRADED, DISABLED, BROKEN = 1, 2, 3, 4, 5

---@param lane Lane
---@return integer?
local function rank_of(lane)
  if lane.status == 'disabled' then
    return DISABLED
  elseif lane.status ~= 'deleted' and lane.failures > 0 then
    return lane.probes and BROKEN or DEGRADED
  elseif lane.status == 'paused' then
    return PAUSED
  end
  return lane.waiting > 0 and BEHIND or nil
end

--- Keeps the index of lanes that the figures and the dashboard look at.
---@param id string
---@param lane Lane
function health.watch(id, lane)
  local rank = rank_of(lane)
  local concern = rank and 2 * rank + (lane.waiting > 0 and 1 or 0) or nil
  if concern and concern ~= lane.concern then
    script.later('ZADD', keys.watched, script.text(concern), id)
  elseif lane.concern and not concern then
    script.later('ZREM', keys.watched, id)
  end
  lane.concern = concern
end

--- Lanes that have a backlog, the worst off first.
---@param most integer
---@return string[]
function health.backlogged(most)
  local ids = {}
  for rank = BROKEN, PAUSED, -1 do
    local score = script.text(2 * rank + 1)
    for _, id in ipairs(redis.call('ZRANGE', keys.watched, score, score, 'BYSCORE', 'LIMIT', '0', script.text(most - #ids))) do
      ids[#ids + 1] = id
    end
  end
  return ids
end

--- Leaves an event for a shift to publish. `notices.rs` reads these fields.
---@param event_type string
---@param id string
---@param lane Lane
local function announce(event_type, id, lane)
  lane.is_reported = event_type ~= 'endpoint.recovered' or nil
  if lane.tenant ~= RESERVED_TENANT then
    redis.call('RPUSH', keys.notices, cmsgpack.pack({ event_type, id, lane.tenant, script.stamp(), lane.last_failure or '' }))
  end
end

---@param id string
---@param lane Lane
function health.succeeded(id, lane)
  if lane.is_reported and lane.status ~= 'disabled' then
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
---@param is_probe boolean
function health.failed(id, lane, policy, code, is_probe)
  lane.failures, lane.failing_since, lane.last_failure = lane.failures + 1, lane.failing_since or now, code
  if code == 'timeout' then
    lane.reduced_slots = math.ceil(health.slots(lane) / 2)
  end
  if lane.status == 'disabled' or lane.status == 'deleted' then
    return
  end
  if code == 'http_410' or (lane.broke_at and now - lane.broke_at >= policy.disable_after) then
    lane.status = 'disabled'
    script.tally('disabled')
    announce('endpoint.disabled', id, lane)
  elseif not lane.probes and lane.failures >= policy.breaker_failures then
    lane.probes, lane.probe_at, lane.broke_at = 0, now + FIRST_PROBE, now
    announce('endpoint.failing', id, lane)
  elseif lane.probes and is_probe then
    lane.probes = lane.probes + 1
    lane.probe_at = now + math.min(FIRST_PROBE * 2 ^ lane.probes, LONGEST_PROBE)
  end
end

return health
