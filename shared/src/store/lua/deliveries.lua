-- A record's deliveries, read and moved on. Storing and a first success need none of this, so they do not load it.
local keys = require('keys')
local record = require('record')
local script = require('script')

local deliveries = {}

--- A run that was under way each time its worker died goes alone from the first count on, and is dead at the second.
local CRASHES_TO_SUSPECT, CRASHES_TO_GIVE_UP = 2, 5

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

---@param id string
---@param lane string
---@param header Header
---@param packed string
---@return Delivery
local function unpack_delivery(id, lane, header, packed)
  local state, run, attempts, tries, place, crashes, cause = unpack(cmsgpack.unpack(packed))
  return {
    id = id, lane = lane, job = record.job_id(id, lane, run), header = header, state = state, run = run,
    attempts = attempts, tries = tries, place = place > 0 and place or header.due, crashes = crashes, cause = cause,
  }
end

---@param delivery Delivery
function deliveries.save(delivery)
  local d = delivery
  local packed = cmsgpack.pack({ d.state, d.run, d.attempts, d.tries, d.place, d.crashes, d.cause })
  redis.call('HSET', keys.record(d.id), 'd:' .. d.lane, packed)
end

--- A delivery, or else the header alone if the record has no such lane.
---@param id string
---@param lane string
---@return Delivery?, Header?
function deliveries.find(id, lane)
  local fields = redis.call('HMGET', keys.record(id), 'header', 'd:' .. lane)
  local header = fields[1] and record.name_header(cmsgpack.unpack(fields[1])) or nil
  return header and fields[2] and unpack_delivery(id, lane, header, fields[2]) or nil, header
end

--- The delivery that an entry in an index of dead letters names.
---@param letter string
---@return Delivery
function deliveries.of_letter(letter)
  return (assert(deliveries.find(string.match(letter, '^([^.]+)%.(.+)$'))))
end

--- The delivery that a BullMQ job carries, unless it was erased or has moved on to a later run.
---@param job string
---@return Delivery?
function deliveries.of_job(job)
  local id, lane, run = record.split_job_id(job)
  local delivery = deliveries.find(id, lane)
  return delivery and delivery.run == run and delivery or nil
end

---@param id string
---@param header Header
---@return Delivery[]
function deliveries.of_record(id, header)
  local key, all = keys.record(id), {}
  for _, field in ipairs(redis.call('HKEYS', key)) do
    if string.sub(field, 1, 2) == 'd:' then
      all[#all + 1] = unpack_delivery(id, string.sub(field, 3), header, redis.call('HGET', key, field))
    end
  end
  return all
end

--- Counts a crash if an earlier start began and never settled, and says what its crashes make of a delivery.
---@param delivery Delivery
---@param has_crashed boolean
---@return 'poison'|'suspect'|nil
function deliveries.judge_crashes(delivery, has_crashed)
  if has_crashed then
    delivery.crashes = delivery.crashes + 1
    script.tally('stalled')
    deliveries.save(delivery)
  end
  return delivery.crashes >= CRASHES_TO_GIVE_UP and 'poison' or delivery.crashes >= CRASHES_TO_SUSPECT and 'suspect' or nil
end

--- Logs a failed attempt. The caller then saves the delivery, or ends it.
---@param delivery Delivery
---@param attempt string
---@param is_retried boolean
function deliveries.log_failure(delivery, attempt, is_retried)
  delivery.attempts, delivery.tries, delivery.crashes = delivery.attempts + 1, delivery.tries + 1, 0
  redis.call('HSET', keys.record(delivery.id), record.attempt_field(delivery.id, delivery.lane, delivery.attempts), attempt)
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
function deliveries.bury(delivery, cause)
  delivery.state, delivery.place, delivery.cause = 'dead', script.stamp(), cause
  deliveries.save(delivery)
  for _, index in ipairs(dead_indexes(delivery)) do
    redis.call('ZADD', index, script.text(delivery.place), delivery.id .. '.' .. delivery.lane)
  end
  script.tally('dead')
end

--- Takes a delivery off the dead letters. Its failed job is left for the caller to remove through BullMQ.
---@param delivery Delivery
function deliveries.exhume(delivery)
  for _, index in ipairs(dead_indexes(delivery)) do
    redis.call('ZREM', index, delivery.id .. '.' .. delivery.lane)
  end
  script.later('SADD', keys.litter, delivery.job)
end

--- Ends a waiting or dead delivery without an attempt.
---@param delivery Delivery
---@param state 'cancelled'|'completed'
function deliveries.close(delivery, state)
  if delivery.state == 'dead' then
    deliveries.exhume(delivery)
  end
  delivery.state = state
  deliveries.save(delivery)
  record.count_open(delivery.id, delivery.header.tenant, delivery.header.size, -1)
end

--- Begins a finished or dead delivery's next run: a fresh schedule, with attempt numbers that go on. A delay
--- that has not run out still holds.
---@param delivery Delivery
---@return Delivery
function deliveries.rerun(delivery)
  if delivery.state == 'dead' then
    deliveries.exhume(delivery)
  else
    record.count_open(delivery.id, delivery.header.tenant, delivery.header.size, 1)
  end
  delivery.state, delivery.run, delivery.place = 'waiting', delivery.run + 1, math.max(script.stamp(), delivery.header.due)
  delivery.tries, delivery.crashes, delivery.cause = 0, 0, ''
  delivery.job = record.job_id(delivery.id, delivery.lane, delivery.run)
  deliveries.save(delivery)
  return delivery
end

--- Makes a delivery that a stored event missed. It joins the line now, like a rerun.
---@param id string
---@param lane string
---@param header Header
---@return Delivery
function deliveries.add(id, lane, header)
  record.extend(id, header, { lane })
  local delivery = assert(deliveries.find(id, lane))
  delivery.place = math.max(script.stamp(), header.due)
  deliveries.save(delivery)
  return delivery
end

return deliveries
