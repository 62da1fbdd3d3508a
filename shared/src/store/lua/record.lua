-- The record of an event or a job: one hash, with the indexes that point at it.
--
--   header        who and what it is, and how many deliveries still need it
--   body          the sealed payload
--   d:LANE        the state of its delivery down that lane
--   a:LANE:N      attempt N, sealed
--
-- A delivery is waiting or active, then completed, cancelled or dead. `store/record.rs` reads the same layout.
local keys = require('keys')
local script = require('script')

local record = {}

local ATTEMPTS_KEPT = 100
--- A run that was under way each time its worker died goes alone from the first count on, and is dead at the second.
local CRASHES_TO_SUSPECT, CRASHES_TO_GIVE_UP = 2, 5
local LATENCY_BUCKETS = {
  [10] = 'latency_10', [100] = 'latency_100', [1e3] = 'latency_1000', [1e4] = 'latency_10000',
  [1e5] = 'latency_100000', [1e6] = 'latency_more',
}
--- Seconds: the least that an idempotency key lasts, and the most that a message can wait on the broker.
local KEY_LIVES = 86400
record.BROKER_KEEPS = 14 * 86400

---@class Header
---@field tenant string
---@field type string the event's type or the job's processor
---@field created number
---@field due number when its first attempts may start
---@field size integer bytes of payload
---@field fingerprint string stands for the request, if it may be repeated
---@field note string why an event has no deliveries, or whose a job is
---@field trace string
---@field open integer deliveries that are pending or dead

---@class Delivery
---@field id string the record's
---@field lane string
---@field header Header
---@field state 'waiting'|'active'|'completed'|'cancelled'|'dead'
---@field run integer raised by each replay or resend
---@field attempts integer in all runs
---@field tries integer attempts in this run
---@field place number when it is due, which is also its place in line; for a dead one, when it died
---@field holder integer which of BullMQ's starts of this run may settle it
---@field running boolean whether the holder has begun and not settled
---@field crashes integer
---@field cause string why it is dead

---@param header Header
---@return string
local function pack_header(header)
  local h = header
  return cmsgpack.pack({ h.tenant, h.type, h.created, h.due, h.size, h.fingerprint, h.note, h.trace, h.open })
end

---@param packed string
---@return Header
local function unpack_header(packed)
  local h = cmsgpack.unpack(packed)
  return {
    tenant = h[1], type = h[2], created = h[3], due = h[4], size = h[5],
    fingerprint = h[6], note = h[7], trace = h[8], open = h[9],
  }
end

---@param delivery Delivery
---@return string
local function pack_delivery(delivery)
  local d = delivery
  return cmsgpack.pack({ d.state, d.run, d.attempts, d.tries, d.place, d.holder, d.running, d.crashes, d.cause })
end

---@param id string
---@param lane string
---@param header Header
---@param packed string
---@return Delivery
local function unpack_delivery(id, lane, header, packed)
  local d = cmsgpack.unpack(packed)
  return {
    id = id, lane = lane, header = header, state = d[1], run = d[2], attempts = d[3], tries = d[4],
    place = d[5], holder = d[6], running = d[7], crashes = d[8], cause = d[9],
  }
end

---@param id string
---@return boolean
function record.is_job(id)
  return string.sub(id, 1, 4) == 'job_'
end

--- The indexes that list a record by age: everyone's, and its tenant's.
---@param id string
---@param tenant string
---@return string, string
local function indexes(id, tenant)
  if record.is_job(id) then
    return keys.jobs, keys.tenant_jobs(tenant)
  end
  return keys.events, keys.tenant_events(tenant)
end

--- The id of the BullMQ job that carries a delivery's current run.
---@param delivery Delivery
---@return string
function record.job_id(delivery)
  return delivery.id .. '.' .. delivery.lane .. '.' .. script.text(delivery.run)
end

---@param job string
---@return string id, string lane, integer run
function record.split_job_id(job)
  local id, lane, run = string.match(job, '^([^.]+)%.(.+)%.(%d+)$')
  return id, lane, assert(tonumber(run))
end

---@param delivery Delivery
---@return boolean
function record.is_pending(delivery)
  return delivery.state == 'waiting' or delivery.state == 'active'
end

---@param id string
---@return Header?
function record.header(id)
  local packed = redis.call('HGET', keys.record(id), 'header')
  return packed and unpack_header(packed) or nil
end

--- A delivery, or else the header alone if the record has no such lane.
---@param id string
---@param lane string
---@return Delivery?, Header?
function record.delivery(id, lane)
  local fields = redis.call('HMGET', keys.record(id), 'header', 'd:' .. lane)
  local header = fields[1] and unpack_header(fields[1]) or nil
  return header and fields[2] and unpack_delivery(id, lane, header, fields[2]) or nil, header
end

--- The delivery that a BullMQ job carries, unless it was erased or has moved on to a later run.
---@param job string
---@return Delivery?
function record.of_job(job)
  local id, lane, run = record.split_job_id(job)
  local delivery = record.delivery(id, lane)
  return delivery and delivery.run == run and delivery or nil
end

---@param id string
---@param header Header
---@return Delivery[]
function record.deliveries(id, header)
  local key, deliveries = keys.record(id), {}
  for _, field in ipairs(redis.call('HKEYS', key)) do
    if string.sub(field, 1, 2) == 'd:' then
      deliveries[#deliveries + 1] = unpack_delivery(id, string.sub(field, 3), header, redis.call('HGET', key, field))
    end
  end
  return deliveries
end

--- Takes the arguments that `intake.rs` writes for a new event or job.
---@return table request its id, header, body, and when it was accepted
function record.take_request()
  local request, header = {}, { created = script.stamp(), note = '', open = 0 }
  request.id, header.tenant, header.type, header.fingerprint, header.trace, request.body = script.take(6)
  header.size, header.due = script.number(), header.created + script.number()
  request.header, request.accepted = header, script.number()
  return request
end

--- The fingerprint under which an id is already taken, even if its record has since gone.
---@param id string
---@return string?
function record.fingerprint(id)
  if redis.call('EXISTS', keys.record(id), keys.tombstone(id)) == 0 then
    return nil
  end
  local header = record.header(id)
  return header and header.fingerprint or redis.call('GET', keys.tombstone(id))
end

--- Whether a tenant was deleted after a request of its was accepted, which can be long ago if it came by the broker.
---@param tenant string
---@param accepted number or 0 for just now
---@return boolean
function record.was_erased(tenant, accepted)
  return accepted > 0 and accepted <= tonumber(redis.call('GET', keys.tenant_erased(tenant)) or '0')
end

---@type table<string, any>
local has_history = {}

--- A record is history while no delivery needs it. Only history expires.
---@param id string
---@param header Header
---@param is_history boolean
local function set_history(id, header, is_history)
  local history, change = keys.tenant_history(header.tenant), is_history and 1 or -1
  if is_history then
    script.later('ZADD', history, script.text(script.now), id)
    has_history[header.tenant] = has_history[header.tenant]
      or redis.call('ZADD', keys.history_oldest, 'NX', script.text(script.now), header.tenant)
  else
    redis.call('ZREM', history, id)
  end
  script.adjust(keys.history_size, header.tenant, change)
  script.tally('history', change)
end

--- Roughly the bytes that an unfinished record holds in Redis, counted against its tenant.
---@param header Header
---@param sign integer
local function charge(header, sign)
  script.adjust(keys.usage, header.tenant, sign * (header.size + 1024))
end

---@param id string
---@param header Header
---@param change integer
local function count_open(id, header, change)
  local was_open = header.open > 0
  header.open = header.open + change
  if was_open ~= (header.open > 0) then
    set_history(id, header, was_open)
    charge(header, was_open and -1 or 1)
  end
end

--- A delivery that has yet to be stored, by `create` or `extend`.
---@param id string
---@param lane string
---@param header Header
---@return Delivery
function record.new_delivery(id, lane, header)
  return {
    id = id, lane = lane, header = header, state = 'waiting', run = 1, attempts = 0, tries = 0,
    place = header.due, holder = 0, running = false, crashes = 0, cause = '',
  }
end

---@param id string
---@param header Header
---@param deliveries Delivery[]
---@param fields string[]
local function write(id, header, deliveries, fields)
  for _, delivery in ipairs(deliveries) do
    fields[#fields + 1] = 'd:' .. delivery.lane
    fields[#fields + 1] = pack_delivery(delivery)
  end
  redis.call('HSET', keys.record(id), 'header', pack_header(header), unpack(fields))
end

---@param id string
---@param header Header
---@param body string
---@param deliveries Delivery[]
function record.create(id, header, body, deliveries)
  header.open = #deliveries
  write(id, header, deliveries, { 'body', body })
  local all, tenants = indexes(id, header.tenant)
  local created = script.text(header.created)
  script.later('ZADD', all, created, id)
  script.later('ZADD', tenants, created, id)
  if header.open == 0 then
    set_history(id, header, true)
  else
    charge(header, 1)
  end
end

---@param id string
---@param header Header
---@param deliveries Delivery[]
function record.extend(id, header, deliveries)
  count_open(id, header, #deliveries)
  write(id, header, deliveries, {})
end

---@param delivery Delivery
function record.save(delivery)
  redis.call('HSET', keys.record(delivery.id), 'd:' .. delivery.lane, pack_delivery(delivery))
end

--- Says whether a start of the job may go on, and notices if the one before it died.
---@param delivery Delivery
---@param holder integer
---@param is_alone boolean whether the caller runs no other suspect
---@return 'superseded'|'poison'|'suspect'|nil
function record.challenge(delivery, holder, is_alone)
  if holder < delivery.holder then
    return 'superseded'
  end
  if delivery.running and holder > delivery.holder then
    delivery.holder, delivery.running, delivery.crashes = holder, false, delivery.crashes + 1
    script.tally('stalled')
    record.save(delivery)
  end
  if delivery.crashes >= CRASHES_TO_GIVE_UP then
    return 'poison'
  end
  return delivery.crashes >= CRASHES_TO_SUSPECT and not is_alone and 'suspect' or nil
end

---@param delivery Delivery
---@param holder integer
function record.claim(delivery, holder)
  if not delivery.running then
    delivery.state, delivery.holder, delivery.running = 'active', holder, true
    record.save(delivery)
  end
end

--- Only the latest start may settle, and only once: a worker that wakes late cannot overwrite a newer result.
---@param delivery Delivery
---@param holder integer
---@return boolean
function record.is_held_by(delivery, holder)
  return delivery.running and delivery.holder == holder
end

---@param delivery Delivery
---@return string[]
local function dead_indexes(delivery)
  return { keys.dead, keys.tenant_dead(delivery.header.tenant), keys.lane_dead(delivery.lane) }
end

--- Takes a delivery off the dead letters. Its failed job is left for the caller to remove through BullMQ.
---@param delivery Delivery
local function exhume(delivery)
  for _, index in ipairs(dead_indexes(delivery)) do
    redis.call('ZREM', index, delivery.id .. '.' .. delivery.lane)
  end
  script.later('SADD', keys.litter, record.job_id(delivery))
end

--- Counts the time from due to delivered, for a delivery that needed no retry.
---@param delivery Delivery
local function tally_latency(delivery)
  local milliseconds, bound = (script.now - delivery.place) / 1e3, 10
  while milliseconds > bound and bound < 1e6 do
    bound = bound * 10
  end
  script.tally(LATENCY_BUCKETS[bound])
  script.tally('latency_sum', math.max(milliseconds, 0))
end

--- Moves a delivery on, and logs the attempt that did so, if there was one.
---@param delivery Delivery
---@param state 'waiting'|'completed'|'cancelled'|'dead'
---@param attempt? string
function record.settle(delivery, state, attempt)
  local id, header, fields = delivery.id, delivery.header, {}
  if attempt then
    delivery.attempts, delivery.tries, delivery.crashes = delivery.attempts + 1, delivery.tries + 1, 0
    local prefix = 'a:' .. delivery.lane .. ':'
    fields = { prefix .. script.text(delivery.attempts), attempt }
    if delivery.attempts > ATTEMPTS_KEPT then
      redis.call('HDEL', keys.record(id), prefix .. script.text(delivery.attempts - ATTEMPTS_KEPT))
    end
    script.tally(state == 'completed' and 'completed' or 'failed')
    if state == 'waiting' then
      script.tally('retried')
    elseif state == 'completed' and delivery.tries == 1 then
      tally_latency(delivery)
    end
  end
  if delivery.state == 'dead' then
    exhume(delivery)
  end
  delivery.state, delivery.running = state, false
  if state == 'dead' then
    delivery.place = script.stamp()
    for _, index in ipairs(dead_indexes(delivery)) do
      redis.call('ZADD', index, script.text(delivery.place), id .. '.' .. delivery.lane)
    end
    script.tally('dead')
  elseif state ~= 'waiting' then
    count_open(id, header, -1)
  end
  write(id, header, { delivery }, fields)
end

--- Begins a finished or dead delivery's next run: a fresh schedule, with attempt numbers that go on.
---@param delivery Delivery
function record.rerun(delivery)
  if delivery.state == 'dead' then
    exhume(delivery)
  else
    count_open(delivery.id, delivery.header, 1)
  end
  delivery.state, delivery.run, delivery.place = 'waiting', delivery.run + 1, script.stamp()
  delivery.tries, delivery.holder, delivery.crashes, delivery.cause = 0, 0, 0, ''
  write(delivery.id, delivery.header, { delivery }, {})
end

--- Removes a record and all that points at it. A tombstone keeps a repeated request from bringing it back.
--- A deleted tenant has one tombstone for all of its records.
---@param id string
---@param header Header
---@param why 'aged'|'deleted'|'tenant_deleted'
---@param withdraw fun(delivery: Delivery) takes a pending delivery out of wherever it waits
function record.erase(id, header, why, withdraw)
  if header.open == 0 then
    set_history(id, header, false)
  else
    charge(header, -1)
    for _, delivery in ipairs(record.deliveries(id, header)) do
      if delivery.state == 'dead' then
        exhume(delivery)
      elseif record.is_pending(delivery) then
        withdraw(delivery)
        script.later('SADD', keys.litter, record.job_id(delivery))
      end
    end
  end
  redis.call('UNLINK', keys.record(id))
  local all, tenants = indexes(id, header.tenant)
  script.later('ZREM', all, id)
  script.later('ZREM', tenants, id)
  local key_lives = KEY_LIVES + 1 - (script.now - header.created) / script.SECOND
  local seconds = why == 'deleted' and record.BROKER_KEEPS or why == 'aged' and header.fingerprint ~= '' and key_lives or 0
  if seconds >= 1 then
    redis.call('SET', keys.tombstone(id), header.fingerprint, 'EX', script.text(seconds))
  end
end

return record
