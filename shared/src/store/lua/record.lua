-- The record of an event or a job: one hash, with the indexes that point at it. `store/record.rs` reads the same layout.
--
--   header            when it was stored, then who and what it is
--   body, large_body  the sealed payload; a large one is kept apart, to be read only when there is room for it
--   open              how many of its deliveries are waiting or dead, and so still need it
--   d:LANE            the state of its delivery down that lane
--   a:LANE:N          attempt N, sealed
local keys = require('keys')
local script = require('script')

local record = {}

local SMALL_BODY, ATTEMPTS_KEPT = 32 * 1024, 100
--- A run that was under way each time its worker died goes alone from the first count on, and is dead at the second.
local CRASHES_TO_SUSPECT, CRASHES_TO_GIVE_UP = 2, 5
--- Seconds: the least that an idempotency key lasts, and the most that a message can wait on the broker.
local KEY_LIVES = 86400
record.BROKER_KEEPS = 14 * 86400

---@class Header
---@field created number
---@field due number when its first attempts may start
---@field tenant string
---@field type string the event's type or the job's processor
---@field size integer bytes of payload
---@field fingerprint string stands for the request, if it has an idempotency key
---@field trace string
---@field note string why an event has no deliveries, or whose a job is

---@class Delivery
---@field id string the record's
---@field lane string
---@field job string the id of the BullMQ job that carries its current run
---@field header Header
---@field state 'waiting'|'completed'|'cancelled'|'dead' one that is being tried is waiting, with a claim on it
---@field run integer raised by each replay or resend
---@field attempts integer in all runs
---@field tries integer attempts in this run
---@field place number when it is due, which is also its place in line; for a dead one, when it died
---@field crashes integer of its workers, since its last attempt
---@field cause string why it is dead

--- A place of 0 stands for the time when the record is due.
local NEW_DELIVERY = cmsgpack.pack({ 'waiting', 1, 0, 0, 0, 0, '' })

---@param created number
---@param fields any[] as `intake.rs` packs them
---@return Header
function record.name_header(created, fields)
  local tenant, type_name, size, delay, fingerprint, trace, note = unpack(fields)
  return {
    created = created, due = created + delay, tenant = tenant, type = type_name, size = size,
    fingerprint = fingerprint, trace = trace, note = note,
  }
end

---@param id string
---@param lane string
---@param header Header
---@param packed string
---@return Delivery
local function unpack_delivery(id, lane, header, packed)
  local state, run, attempts, tries, place, crashes, cause = unpack(cmsgpack.unpack(packed))
  return {
    id = id, lane = lane, job = id .. '.' .. lane .. '.' .. script.text(run), header = header, state = state, run = run,
    attempts = attempts, tries = tries, place = place > 0 and place or header.due, crashes = crashes, cause = cause,
  }
end

---@param delivery Delivery
function record.save(delivery)
  local d = delivery
  local packed = cmsgpack.pack({ d.state, d.run, d.attempts, d.tries, d.place, d.crashes, d.cause })
  redis.call('HSET', keys.record(d.id), 'd:' .. d.lane, packed)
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

---@param job string
---@return string id, string lane, integer run
function record.split_job_id(job)
  local lane, run = string.match(job, '^(.+)%.(%d+)$', 32)
  return string.sub(job, 1, 30), lane or '', tonumber(run) or 0
end

---@param id string
---@return Header?
function record.header(id)
  local packed = redis.call('HGET', keys.record(id), 'header')
  return packed and record.name_header(cmsgpack.unpack(packed)) or nil
end

--- A delivery, or else the header alone if the record has no such lane.
---@param id string
---@param lane string
---@return Delivery?, Header?
function record.delivery(id, lane)
  local fields = redis.call('HMGET', keys.record(id), 'header', 'd:' .. lane)
  local header = fields[1] and record.name_header(cmsgpack.unpack(fields[1])) or nil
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

---@param id string
---@return integer
function record.open(id)
  return tonumber(redis.call('HGET', keys.record(id), 'open')) or 0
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
---@param tenant string
---@param change 1|-1
local function count_history(id, tenant, change)
  if change > 0 then
    script.later('ZADD', keys.tenant_history(tenant), script.text(script.stamp()), id)
    has_history[tenant] = has_history[tenant] or redis.call('ZADD', keys.history_oldest, 'NX', script.text(script.now), tenant)
  else
    redis.call('ZREM', keys.tenant_history(tenant), id)
  end
  script.adjust(keys.history_size, tenant, change)
  script.tally('history', change)
end

--- Roughly the bytes that an unfinished record holds in Redis, counted against its tenant.
---@param tenant string
---@param size integer
---@param change 1|-1
local function count_usage(tenant, size, change)
  script.adjust(keys.usage, tenant, change * (size + 1024))
end

---@param id string
---@param tenant string
---@param size integer
---@param change integer
local function count_open(id, tenant, size, change)
  local open = redis.call('HINCRBY', keys.record(id), 'open', script.text(change))
  if change ~= 0 and (open == 0 or open == change) then
    count_history(id, tenant, open == 0 and 1 or -1)
    count_usage(tenant, size, open == 0 and -1 or 1)
  end
end

--- The fields of a new delivery down each of these lanes.
---@param lanes string[]
---@return string[]
function record.new_deliveries(lanes)
  local fields = {}
  for index, lane in ipairs(lanes) do
    fields[2 * index - 1], fields[2 * index] = 'd:' .. lane, NEW_DELIVERY
  end
  return fields
end

---@param id string
---@param header Header
---@param packed_header string
---@param body string
---@param deliveries string[] from `new_deliveries`
function record.create(id, header, packed_header, body, deliveries)
  local tenant, created = header.tenant, script.text(header.created)
  redis.call('HSET', keys.record(id), header.size > SMALL_BODY and 'large_body' or 'body', body,
    'header', cmsgpack.pack(header.created) .. packed_header, 'open', script.text(#deliveries / 2), unpack(deliveries))
  local all, tenants = indexes(id, tenant)
  script.later('ZADD', all, created, id)
  script.later('ZADD', tenants, created, id)
  if #deliveries == 0 then
    count_history(id, tenant, 1)
  else
    count_usage(tenant, header.size, 1)
  end
end

---@param id string
---@param header Header
---@param lanes string[] that it has no delivery in yet
function record.extend(id, header, lanes)
  if #lanes > 0 then
    redis.call('HSET', keys.record(id), unpack(record.new_deliveries(lanes)))
    count_open(id, header.tenant, header.size, #lanes)
  end
end

--- Counts a crash if an earlier start began and never settled, and says what its crashes make of a delivery.
---@param delivery Delivery
---@param has_crashed boolean
---@return 'poison'|'suspect'|nil
function record.judge_crashes(delivery, has_crashed)
  if has_crashed then
    delivery.crashes = delivery.crashes + 1
    script.tally('stalled')
    record.save(delivery)
  end
  return delivery.crashes >= CRASHES_TO_GIVE_UP and 'poison' or delivery.crashes >= CRASHES_TO_SUSPECT and 'suspect' or nil
end

--- The field for an attempt, which takes the place of the oldest that is kept.
---@param id string
---@param lane string
---@param number integer
---@return string
local function attempt_field(id, lane, number)
  if number > ATTEMPTS_KEPT then
    redis.call('HDEL', keys.record(id), 'a:' .. lane .. ':' .. script.text(number - ATTEMPTS_KEPT))
  end
  return 'a:' .. lane .. ':' .. script.text(number)
end

--- Counts the time from due to done.
---@param due number
local function tally_latency(due)
  local ms = math.max(script.now - due, 0) / 1e3
  script.tally(ms <= 10 and 'latency_10' or ms <= 100 and 'latency_100' or ms <= 1e3 and 'latency_1000'
    or ms <= 1e4 and 'latency_10000' or ms <= 1e5 and 'latency_100000' or 'latency_more')
  script.tally('latency_sum', ms)
end

--- Records a success. It is the common case, so it reads nothing: the holder of the claim knows all that is needed.
---@param job string
---@param attempt string
---@param number integer the attempt's
---@param tenant string
---@param size integer
---@param due number
function record.complete(job, attempt, number, tenant, size, due)
  local id, lane, run = record.split_job_id(job)
  local packed = cmsgpack.pack({ 'completed', run, number, 0, 0, 0, '' })
  redis.call('HSET', keys.record(id), 'd:' .. lane, packed, attempt_field(id, lane, number), attempt)
  count_open(id, tenant, size, -1)
  script.tally('completed')
  tally_latency(due)
end

--- Logs a failed attempt. The caller then saves the delivery, or ends it.
---@param delivery Delivery
---@param attempt string
---@param is_retried boolean
function record.log_failure(delivery, attempt, is_retried)
  delivery.attempts, delivery.tries, delivery.crashes = delivery.attempts + 1, delivery.tries + 1, 0
  redis.call('HSET', keys.record(delivery.id), attempt_field(delivery.id, delivery.lane, delivery.attempts), attempt)
  script.tally('failed')
  script.tally('retried', is_retried and 1 or 0)
end

---@param delivery Delivery
---@return string[]
local function dead_indexes(delivery)
  return { keys.dead, keys.tenant_dead(delivery.header.tenant), keys.lane_dead(delivery.lane) }
end

--- Makes a dead letter of a waiting delivery.
---@param delivery Delivery
---@param cause string
function record.bury(delivery, cause)
  delivery.state, delivery.place, delivery.cause = 'dead', script.stamp(), cause
  record.save(delivery)
  for _, index in ipairs(dead_indexes(delivery)) do
    redis.call('ZADD', index, script.text(delivery.place), delivery.id .. '.' .. delivery.lane)
  end
  script.tally('dead')
end

--- Takes a delivery off the dead letters. Its failed job is left for the caller to remove through BullMQ.
---@param delivery Delivery
local function exhume(delivery)
  for _, index in ipairs(dead_indexes(delivery)) do
    redis.call('ZREM', index, delivery.id .. '.' .. delivery.lane)
  end
  script.later('SADD', keys.litter, delivery.job)
end

--- Ends a waiting or dead delivery without an attempt.
---@param delivery Delivery
---@param state 'cancelled'|'completed'
function record.close(delivery, state)
  if delivery.state == 'dead' then
    exhume(delivery)
  end
  delivery.state = state
  record.save(delivery)
  count_open(delivery.id, delivery.header.tenant, delivery.header.size, -1)
end

--- Begins a finished or dead delivery's next run: a fresh schedule, with attempt numbers that go on.
---@param delivery Delivery
function record.rerun(delivery)
  if delivery.state == 'dead' then
    exhume(delivery)
  else
    count_open(delivery.id, delivery.header.tenant, delivery.header.size, 1)
  end
  delivery.state, delivery.run, delivery.place = 'waiting', delivery.run + 1, script.stamp()
  delivery.tries, delivery.crashes, delivery.cause = 0, 0, ''
  delivery.job = delivery.id .. '.' .. delivery.lane .. '.' .. script.text(delivery.run)
  record.save(delivery)
end

--- Removes a record and all that points at it. A tombstone keeps a repeated request from bringing it back; a deleted
--- tenant has one for all its records.
---@param id string
---@param header Header
---@param why 'aged'|'deleted'|'tenant_deleted'
---@param withdraw fun(delivery: Delivery) takes a waiting delivery out of wherever it waits
function record.erase(id, header, why, withdraw)
  if record.open(id) == 0 then
    count_history(id, header.tenant, -1)
  else
    count_usage(header.tenant, header.size, -1)
    for _, delivery in ipairs(record.deliveries(id, header)) do
      if delivery.state == 'dead' then
        exhume(delivery)
      elseif delivery.state == 'waiting' then
        withdraw(delivery)
        script.later('SADD', keys.litter, delivery.job)
      end
    end
  end
  redis.call('UNLINK', keys.record(id))
  local all, tenants = indexes(id, header.tenant)
  script.later('ZREM', all, id)
  script.later('ZREM', tenants, id)
  local key_lives = header.fingerprint ~= '' and KEY_LIVES + 1 - (script.now - header.created) / script.SECOND or 0
  local seconds = why == 'deleted' and record.BROKER_KEEPS or why == 'aged' and key_lives or 0
  if seconds >= 1 then
    redis.call('SET', keys.tombstone(id), header.fingerprint, 'EX', script.text(seconds))
  end
end

return record
