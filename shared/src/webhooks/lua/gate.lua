-- The gate decides whose turn it is. BullMQ holds the jobs; the gate holds their order.
--
-- Each endpoint has a lane. A pending delivery is in exactly one of three places:
--
--   in line    its job is parked, and its id waits in the lane's line, by the time it is due
--   granted    its job is on its way to a worker
--   started    a worker has booked it a slot in time, and sends it then
--
-- Granted and started deliveries are "out". Few are ever out, so no backlog reaches BullMQ's shared waiting list.
-- A script loads lanes, changes them, and ends with `gate.run`, which grants what may go and saves what changed.
local health = require('health')
local keys = require('keys')
local limits = require('limits')
local parking = require('parking')
local script = require('script')

local gate = {}

local now = script.now
--- Grants are checked on this often, in case whoever was to add or park a job has died.
gate.CHECK_EVERY = script.SECOND
--- With this many due ahead of it, a job is parked long before its turn comes.
local FAR_BACK = 500
--- Every job that is out has a claim.
local claims = require('claims').at(keys.claims)
gate.claims = claims

--- A stretch without slots, which makes up for requests that left late.
---@class Gap
---@field gap? number how long the latest is
---@field gap_after? number the last slot before it

---@class Lane: Health, Gap
---@field tenant string
---@field created number
---@field revision integer of the endpoint's settings; 0 for a fan-out, which has none
---@field moved_in? integer the revision that last changed its URL
---@field concurrency integer
---@field spacing number between two requests
---@field last_slot number the time booked last
---@field usual_lag? number how long a connection takes, if its receiver closes each after one request
---@field took? number how long the last request took
---@field waiting integer in line
---@field out integer
---@field unstarted integer granted, and not yet started
---@field unpaced? integer those of the unstarted that will take no slot, since it is closing
---@field granted_at? number
---@field has_promoted? boolean some of the unstarted were parked
---@field has_turn? boolean it is on its tenant's list of turns
---@field due? number when to look at it again

---@class Tenant: Gap
---@field rate? number requests a second, if it has a limit
---@field spacing? number between two requests
---@field slots? number[] booked under its limit
---@field resume_at? number when its gap ends
---@field out integer
---@field unstarted integer less the unpaced
---@field turns integer lanes on the list of turns in Redis
---@field due? number

--- What this call knows of a lane and does not store.
---@class Visit
---@field id string
---@field lane Lane
---@field arrivals any[][] new and due, so perhaps never in line
---@field in_line integer due, at the head of the line
---@field ready? integer both of those, less the grants
---@field grants integer

---@type table<string, Visit>, Visit[]
local visit_of, visits = {}, {}
---@type table<string, Tenant>, string[], table<string, string[]>
local tenants, tenant_names, new_turns = {}, {}, {}
---@type any[][], string[], number?
local jobs_to_add, to_promote, soonest = {}, {}, nil

---@param key string
---@return table?
local function load(key)
  local packed = redis.call('GET', key)
  return packed and cmsgpack.unpack(packed) or nil
end

---@param key string
---@param state table
---@param is_needed boolean
local function save(key, state, is_needed)
  if is_needed then
    redis.call('SET', key, cmsgpack.pack(state))
  else
    redis.call('DEL', key)
  end
end

---@type Room
local room = load(keys.gate) or { out = 0, crowded_at = 0, check_at = now + gate.CHECK_EVERY }
gate.room = room

---@param name string
---@return Tenant
function gate.tenant(name)
  if not tenants[name] then
    tenants[name] = load(keys.tenant_gate(name)) or { out = 0, unstarted = 0, turns = 0 }
    tenant_names[#tenant_names + 1], new_turns[name] = name, {}
  end
  return tenants[name]
end

--- Loads a lane. Given a tenant, it makes one that is not there.
---@param id string
---@param tenant? string
---@return Lane?
function gate.find(id, tenant)
  if not visit_of[id] then
    local lane = load(keys.lane(id)) or tenant and {
      tenant = tenant, created = script.stamp(), revision = 0, status = 'active', failures = 0,
      concurrency = 1, spacing = 0, last_slot = 0, waiting = 0, out = 0, unstarted = 0,
    }
    if not lane then
      return nil
    end
    visit_of[id] = { id = id, lane = lane, arrivals = {}, in_line = 0, grants = 0 }
    visits[#visits + 1] = visit_of[id]
  end
  return visit_of[id].lane
end

--- A lane outlives every delivery that waits in it.
---@param id string
---@return Lane
function gate.lane(id)
  return (assert(gate.find(id)))
end

---@alias Start 'now'|'soon'|'later' as `Start` in `pacing.rs` explains

--- A job in a reply, as `Runs` in `pacing.rs` reads it.
---@param job string
---@param start Start
---@param attempt integer
---@param header Header
---@return any[]
function gate.describe(job, start, attempt, header)
  return { job, start, attempt, header.tenant, header.trace }
end

--- Tells the caller to add a job to BullMQ.
---@param job string
---@param start Start
---@param attempt integer
---@param header Header
function gate.add_job(job, start, attempt, header)
  jobs_to_add[#jobs_to_add + 1] = gate.describe(job, start, attempt, header)
end

--- Puts a delivery in line, for its job to be parked.
---@param id string the lane's
---@param job string
---@param place number
function gate.line_up(id, job, place)
  local lane = gate.lane(id)
  lane.waiting = lane.waiting + 1
  script.later('ZADD', keys.line(id), script.text(place), job)
end

--- Takes a new run, which has no job yet, into a lane that is loaded.
---@param id string the lane's
---@param job string
---@param is_due boolean
---@param place number
---@param attempt integer
---@param header Header
function gate.admit(id, job, is_due, place, attempt, header)
  if is_due then
    local arrivals = visit_of[id].arrivals
    arrivals[#arrivals + 1] = { job, place, attempt, header }
  else
    gate.line_up(id, job, place)
    gate.add_job(job, 'soon', attempt, header)
  end
end

---@param lane Lane
---@param out integer
---@param unstarted integer
local function count(lane, out, unstarted)
  local tenant = gate.tenant(lane.tenant)
  lane.out, tenant.out, room.out = lane.out + out, tenant.out + out, room.out + out
  lane.unstarted, tenant.unstarted = lane.unstarted + unstarted, tenant.unstarted + unstarted + (lane.unpaced or 0)
  lane.unpaced = limits.is_closing(lane) and lane.unstarted or nil
  tenant.unstarted = tenant.unstarted - (lane.unpaced or 0)
end

--- Marks a job that is out as started by `holder`, or with 0 as merely granted.
---@param lane Lane
---@param job string
---@param holder integer
function gate.claim(lane, job, holder)
  count(lane, 0, (holder == 0 and 1 or 0) - (claims:holder(job) == 0 and 1 or 0))
  claims:set(job, holder)
end

--- Frees a waiting delivery's place, wherever that is.
---@param id string the lane's
---@param job string
---@return Lane
function gate.release(id, job)
  local lane, holder = gate.lane(id), claims:holder(job)
  if holder then
    count(lane, -1, holder == 0 and -1 or 0)
    claims:set(job, false)
  else
    lane.waiting = lane.waiting - redis.call('ZREM', keys.line(id), job)
  end
  return lane
end

---@param visit Visit
---@return boolean
local function has_ready(visit)
  if not visit.ready then
    local lane = visit.lane
    if limits.is_closing(lane) then
      -- It sends nothing, so its deliveries need not wait until they are due.
      visit.in_line = lane.waiting
    elseif lane.waiting > 0 then
      visit.in_line = redis.call('ZCOUNT', keys.line(visit.id), '-inf', script.text(now))
    end
    visit.ready = visit.in_line + #visit.arrivals
  end
  return visit.ready > 0
end

---@param visit Visit
---@return boolean
local function may_go(visit)
  return has_ready(visit) and not limits.hold_lane(visit.lane, gate.tenant(visit.lane.tenant), room)
end

---@param visit Visit
local function grant(visit)
  visit.ready, visit.grants, visit.lane.granted_at = visit.ready - 1, visit.grants + 1, now
  count(visit.lane, 1, 1)
end

--- A lane whose own limits let a delivery go waits for a turn behind its tenant's other lanes.
---@param visit Visit
local function ask_for_turn(visit)
  local lane = visit.lane
  while limits.is_closing(lane) and may_go(visit) do
    grant(visit)
  end
  if not lane.has_turn and may_go(visit) then
    lane.has_turn = true
    table.insert(new_turns[lane.tenant], visit.id)
  end
end

--- Keeps the index of what to look at next. A tenant's entry starts with @.
---@param member string
---@param state Lane|Tenant
---@param due number?
local function look_again(member, state, due)
  due = due and math.ceil(due)
  if due and due ~= state.due then
    script.later('ZADD', keys.due, script.text(due), member)
  elseif state.due and not due then
    script.later('ZREM', keys.due, member)
  end
  state.due, soonest = due, script.sooner(soonest, due)
end

--- Gives a tenant's lanes grants in turn, for as long as the tenant has room.
---@param name string
local function serve(name)
  local tenant, asked, served = tenants[name], new_turns[name], 0
  local held, due
  while tenant.turns > 0 or served < #asked do
    held, due = limits.hold_tenant(tenant, room)
    if held then
      break
    end
    local id
    if tenant.turns > 0 then
      id, tenant.turns = redis.call('LPOP', keys.tenant_turns(name)), tenant.turns - 1
    else
      id, served = asked[served + 1], served + 1
    end
    local lane, visit = gate.lane(id), visit_of[id]
    lane.has_turn = may_go(visit) or nil
    if lane.has_turn then
      local turn_ends = visit.grants + limits.grants_per_turn(tenant)
      repeat
        grant(visit)
      until visit.grants == turn_ends or not may_go(visit) or limits.hold_tenant(tenant, room)
      lane.has_turn = visit.ready > 0 or nil
      if lane.has_turn then
        asked[#asked + 1] = id
      end
    end
  end
  for position = served + 1, #asked do
    script.later('RPUSH', keys.tenant_turns(name), asked[position])
  end
  tenant.turns = tenant.turns + #asked - served
  look_again('@' .. name, tenant, due)
end

--- Hands a lane's grants to the head of its line, then to its arrivals. The other arrivals join the line.
---@param visit Visit
local function hand_out(visit)
  local lane, from_line = visit.lane, math.min(visit.grants, visit.in_line)
  lane.has_promoted = lane.unstarted > visit.grants and lane.has_promoted or nil
  if from_line > 0 then
    -- ZPOPMIN would spend longer on printing the scores.
    local skipped = from_line == 1 and health.probe_position(lane, visit.in_line) or 0
    local line, first, last = keys.line(visit.id), script.text(skipped), script.text(skipped + from_line - 1)
    for _, job in ipairs(redis.call('ZRANGE', line, first, last)) do
      to_promote[#to_promote + 1] = job
      claims:set(job, 0)
    end
    redis.call('ZREMRANGEBYRANK', line, first, last)
    lane.waiting, lane.has_promoted = lane.waiting - from_line, true
  end
  local direct = visit.grants - from_line
  local would_overtake = direct > 0 and lane.has_promoted and (from_line > 0 or parking.has_unfetched()) or false
  for position = 1, #visit.arrivals do
    local job, place, attempt, header = unpack(visit.arrivals[position])
    if position <= direct then
      claims:set(job, 0)
      gate.add_job(job, would_overtake and 'soon' or 'now', attempt, header)
    else
      gate.line_up(visit.id, job, place)
      gate.add_job(job, visit.in_line + position - visit.grants < FAR_BACK and 'soon' or 'later', attempt, header)
    end
  end
end

--- When a lane next needs a look. Never, if a resume, a turn or a finished request is what will move it.
---@param visit Visit
---@return number?
local function next_look(visit)
  local lane = visit.lane
  if lane.waiting == 0 or lane.has_turn then
    return nil
  end
  local held, due = limits.hold_lane(lane, gate.tenant(lane.tenant), room)
  if has_ready(visit) or (held and not due) then
    return due
  end
  return math.max(due or 0, script.first_score(keys.line(visit.id)) or now)
end

--- Grants what may go, and saves everything.
---@return table reply the jobs for the caller to add, and the wait until a worker is needed
function gate.run()
  script.flush()
  for _, visit in ipairs(visits) do
    ask_for_turn(visit)
  end
  for _, name in ipairs(tenant_names) do
    serve(name)
  end
  for _, visit in ipairs(visits) do
    hand_out(visit)
  end
  script.flush()
  for _, visit in ipairs(visits) do
    local lane = visit.lane
    look_again(visit.id, lane, next_look(visit))
    local is_done = (lane.status == 'deleted' or lane.revision == 0) and lane.waiting + lane.out == 0
    health.watch(visit.id, lane)
    save(keys.lane(visit.id), lane, lane.has_turn or not is_done)
    soonest = visit.grants > 0 and now or soonest
  end
  -- A job that was not parked is about to be, and is then promoted by whoever parks it, unless they have died.
  if not parking.promote(to_promote) then
    room.check_at = math.min(room.check_at, now + gate.CHECK_EVERY / 10)
  end
  for name, tenant in pairs(tenants) do
    save(keys.tenant_gate(name), tenant, tenant.spacing ~= nil or tenant.out + tenant.turns > 0)
  end
  save(keys.gate, room, room.out > 0)
  claims:save()
  return { cmsgpack.pack(jobs_to_add), script.wait_until(soonest) }
end

return gate
