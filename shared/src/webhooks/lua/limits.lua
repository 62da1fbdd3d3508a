-- The gate's rules: what holds a lane or a tenant back, and until when.
local health = require('health')
local script = require('script')

local limits = {}

local now, MILLISECOND = script.now, 1e3

--- Requests are spaced evenly, and 3.5% wider than the limit asks. So a limit's worth of them spans 1,035 ms, and
--- stays within the limit at the receiver although one leaves up to LATE after its slot and the network varies.
local MARGIN, LATE, JITTER = 1.035, 20 * MILLISECOND, 15 * MILLISECOND
--- A backlog may use slots this far in the past, which makes up for a short stall.
local CATCH_UP = 10 * MILLISECOND
--- A job is granted this long before its slot, so that it has reached a worker by then.
local AHEAD = 300 * MILLISECOND
--- At this spacing or wider a lane has one job at a time on its way, so that two workers cannot swap their order.
local ONE_BY_ONE = 50 * MILLISECOND
local LOOK_AGAIN = 250 * MILLISECOND
local SLOTS_PER_SHIFT, CLOSING_SLOTS = 500, 100

--- All the slots of all the shifts.
---@class Room
---@field out integer
---@field crowded_at number when a delivery last waited for nothing but room
---@field check_at number when grants are next checked on
---@field cursor? string how far the last check came

---@param rate number a second
---@return number
function limits.spacing(rate)
  return MARGIN * script.SECOND / rate
end

--- A closing lane's deliveries pass through a worker only to be cancelled or to become dead letters.
---@param lane Lane
---@return boolean
function limits.is_closing(lane)
  return lane.status == 'deleted' or lane.status == 'disabled'
end

local slots_in_all

---@return integer
local function all_slots()
  slots_in_all = slots_in_all or SLOTS_PER_SHIFT * math.max(require('shifts').on_duty(), 1)
  return slots_in_all
end

--- Whether what is out could crowd one shift fewer. One lane alone is crowded at about two fifths of all slots.
---@param room Room
---@return boolean
function limits.needs_every_shift(room)
  return room.out > (all_slots() - SLOTS_PER_SHIFT) / 3
end

--- The first slot from `earliest` on that a lane's own limit allows.
---@param lane Lane
---@param earliest number
---@return number
function limits.lane_slot(lane, earliest)
  return math.max(math.ceil(lane.last_slot + lane.spacing), earliest)
end

--- The same for a tenant.
---@param tenant Tenant
---@param earliest number
---@return number
function limits.tenant_slot(tenant, earliest)
  return tenant.spacing and require('calendar').first_free(tenant, math.max(earliest, tenant.resume_at or 0)) or earliest
end

--- When one more grant would reach a worker in time for its slot, and no sooner.
---@param paced Lane|Tenant
---@param next_slot number
---@return number
local function next_grant(paced, next_slot)
  return next_slot + paced.unstarted * (paced.spacing or 0) - AHEAD
end

--- Under a tenant's limit its lanes alternate. Otherwise a turn is a few grants, so that a call loads fewer lanes.
---@param tenant Tenant
---@return integer
function limits.grants_per_turn(tenant)
  return tenant.spacing and 1 or 8
end

--- A tenant may hold half of all slots at most, and less as others take theirs, so some are always left.
---@param tenant Tenant
---@param room Room
---@return string? reason, number? until
function limits.hold_tenant(tenant, room)
  local grant_at = next_grant(tenant, limits.tenant_slot(tenant, now))
  if grant_at > now then
    return 'tenant_limit', grant_at
  elseif tenant.out > 0 and tenant.out >= math.min(3 * (all_slots() - room.out), all_slots() / 2) then
    room.crowded_at = now
    return 'slots', now + LOOK_AGAIN
  end
  return nil
end

---@param lane Lane
---@param tenant Tenant
---@param room Room
---@return string? reason, number? until
function limits.hold_lane(lane, tenant, room)
  if limits.is_closing(lane) then
    return lane.out > 0 and tenant.out >= CLOSING_SLOTS and 'slots' or nil
  end
  local grant_at, reason, ends = next_grant(lane, limits.lane_slot(lane, now)), health.hold(lane)
  if reason then
    return reason, ends
  elseif lane.out >= health.slots(lane) then
    return 'slots'
  elseif grant_at > now then
    return 'rate_limit', grant_at
  elseif lane.unstarted > 0 and lane.spacing >= ONE_BY_ONE and lane.granted_at + LOOK_AGAIN > now then
    return 'rate_limit', lane.granted_at + LOOK_AGAIN
  elseif lane.out > 0 and tenant.out + 6 * math.sqrt(lane.out) >= all_slots() - room.out then
    -- The more a lane holds, the sooner it stops. That leaves the rest of its tenant's share to lanes that hold less,
    -- and the last of it to lanes that hold nothing.
    room.crowded_at = lane.last_slot < now and now or room.crowded_at
    return 'slots', now + LOOK_AGAIN
  end
  return nil
end

--- Frees a slot that went unused, so that a slow lane does not wait a whole interval for nothing.
---@param lane Lane
---@param tenant Tenant
---@param slot number
local function give_back(lane, tenant, slot)
  lane.last_slot = lane.last_slot == slot and slot - lane.spacing or lane.last_slot
  if tenant.spacing then
    require('calendar').give_back(tenant, slot)
  end
end

--- Books a slot, or keeps one that is still good. Nothing if the limits have changed since the grant.
---@param lane Lane
---@param tenant Tenant
---@param is_started boolean
---@param booked number
---@return number?
function limits.book(lane, tenant, is_started, booked)
  local is_held = health.hold(lane) or (not is_started and lane.out - lane.unstarted >= health.slots(lane))
  if not is_held and now <= booked + LATE then
    return booked
  elseif booked > 0 then
    give_back(lane, tenant, booked)
  end
  local slot = limits.tenant_slot(tenant, limits.lane_slot(lane, lane.waiting > 0 and now - CATCH_UP or now))
  if is_held or slot > now + 2 * AHEAD then
    return nil
  elseif tenant.spacing then
    require('calendar').book(tenant, slot, now - CATCH_UP)
  end
  lane.last_slot = slot
  return slot
end

--- How long after its slot a request may still leave. Any time will do if the margin can absorb all that is in flight.
---@param lane Lane
---@param tenant Tenant
---@return number|false
function limits.tolerance(lane, tenant)
  return (tenant.spacing or lane.concurrency * lane.spacing > JITTER) and LATE or false
end

--- The part of a request's lag that no gap allows for yet. One gap does for all the slots that were booked before it.
---@param paced Lane|Tenant
---@param last_booked number
---@param slot number
---@param lag number
---@return number
local function widen_gap(paced, last_booked, slot, lag)
  local is_before_gap = slot <= (paced.gap_after or 0)
  local rise = lag - (is_before_gap and paced.gap or 0)
  if rise <= JITTER then
    return 0
  end
  paced.gap, paced.gap_after = lag, is_before_gap and paced.gap_after or last_booked
  return rise
end

--- A handshake makes a request arrive late, close to those after it. They leave a gap as long, unless each of them
--- needs a handshake too.
---@param lane Lane
---@param tenant Tenant
---@param slot number
---@param lag number
function limits.allow_for_lag(lane, tenant, slot, lag)
  if lag <= JITTER or now > slot + lag + script.SECOND or not limits.tolerance(lane, tenant) then
    return
  end
  lag = math.min(lag, script.SECOND)
  lane.last_slot = lane.last_slot + widen_gap(lane, lane.last_slot, slot, lag - (lane.usual_lag or 0))
  if tenant.spacing then
    local first_free = limits.tenant_slot(tenant, now)
    local rise = widen_gap(tenant, first_free - 1, slot, lag)
    tenant.resume_at = rise > 0 and first_free + rise or tenant.resume_at
  end
end

return limits
