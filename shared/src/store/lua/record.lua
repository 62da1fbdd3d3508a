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

local ID_LENGTH = 30
local SMALL_BODY, ATTEMPTS_KEPT = 32 * 1024, 100
local RECORD_BYTES, DELIVERY_BYTES = 700, 1400
--- A place of 0 stands for the time when the record is due.
local NEW_DELIVERY = cmsgpack.pack({ 'waiting', 1, 0, 0, 0, 0, '' })

---@class Header
---@field created number
---@field due number when its first attempts may start
---@field tenant string
---@field type string the event's type or the job's processor
---@field size integer bytes of payload
---@field fingerprint string stands for the request, if it has an idempotency key
---@field trace string
---@field note string how an event was matched, or a job's terms

---@param created number
---@param fields any[] those of `Header` in `record.rs`
---@return Header
function record.name_header(created, fields)
  local tenant, type_name, size, delay, fingerprint, trace, note = unpack(fields)
  return {
    created = created, due = created + delay, tenant = tenant, type = type_name, size = size,
    fingerprint = fingerprint, trace = trace, note = note,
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
function record.indexes(id, tenant)
  if record.is_job(id) then
    return keys.jobs, keys.tenant_jobs(tenant)
  end
  return keys.events, keys.tenant_events(tenant)
end

---@param id string
---@param lane string
---@param run integer
---@return string
function record.job_id(id, lane, run)
  return id .. '.' .. lane .. '.' .. script.text(run)
end

---@param job string
---@return string id, string lane, integer run
function record.split_job_id(job)
  local lane, run = string.match(job, '^(.+)%.(%d+)$', ID_LENGTH + 2)
  return string.sub(job, 1, ID_LENGTH), lane or '', tonumber(run) or 0
end

---@param id string
---@return Header?
function record.header(id)
  local packed = redis.call('HGET', keys.record(id), 'header')
  return packed and record.name_header(cmsgpack.unpack(packed)) or nil
end

---@param id string
---@return integer
function record.open(id)
  return tonumber(redis.call('HGET', keys.record(id), 'open')) or 0
end

--- Whether a job's delivery is still just as it was stored.
---@param job string
---@return boolean
function record.is_untouched(job)
  local id, lane = record.split_job_id(job)
  return redis.call('HGET', keys.record(id), 'd:' .. lane) == NEW_DELIVERY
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
function record.count_history(id, tenant, change)
  if change > 0 then
    script.later('ZADD', keys.tenant_history(tenant), script.text(script.stamp()), id)
    has_history[tenant] = has_history[tenant] or redis.call('ZADD', keys.history_oldest, 'NX', script.text(script.now), tenant)
  else
    redis.call('ZREM', keys.tenant_history(tenant), id)
  end
  script.adjust(keys.history_size, tenant, change)
  script.tally('history', change)
end

--- Counts against a tenant roughly the bytes that a record holds in Redis, as its open deliveries change in number.
---@param tenant string
---@param size integer
---@param before integer
---@param after integer
function record.count_usage(tenant, size, before, after)
  local records = (after > 0 and 1 or 0) - (before > 0 and 1 or 0)
  script.adjust(keys.usage, tenant, records * (size + RECORD_BYTES) + (after - before) * DELIVERY_BYTES)
end

---@param id string
---@param tenant string
---@param size integer
---@param change integer
function record.count_open(id, tenant, size, change)
  local open = redis.call('HINCRBY', keys.record(id), 'open', script.text(change))
  if change ~= 0 and (open == 0 or open == change) then
    record.count_history(id, tenant, open == 0 and 1 or -1)
  end
  record.count_usage(tenant, size, open - change, open)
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
  local all, tenants = record.indexes(id, tenant)
  script.later('ZADD', all, created, id)
  script.later('ZADD', tenants, created, id)
  if #deliveries == 0 then
    record.count_history(id, tenant, 1)
  else
    record.count_usage(tenant, header.size, 0, #deliveries / 2)
  end
end

---@param id string
---@param header Header
---@param lanes string[] that it has no delivery in yet
function record.extend(id, header, lanes)
  if #lanes > 0 then
    redis.call('HSET', keys.record(id), unpack(record.new_deliveries(lanes)))
    record.count_open(id, header.tenant, header.size, #lanes)
  end
end

--- The field for an attempt, which takes the place of the oldest that is kept.
---@param id string
---@param lane string
---@param number integer
---@return string
function record.attempt_field(id, lane, number)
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
---@param id string
---@param lane string
---@param run integer
---@param attempt string
---@param number integer the attempt's
---@param tenant string
---@param size integer
---@param due number
function record.complete(id, lane, run, attempt, number, tenant, size, due)
  local packed = cmsgpack.pack({ 'completed', run, number, 0, 0, 0, '' })
  redis.call('HSET', keys.record(id), 'd:' .. lane, packed, record.attempt_field(id, lane, number), attempt)
  record.count_open(id, tenant, size, -1)
  script.tally('completed')
  tally_latency(due)
end

return record
