-- Erases records, pending or not: one by its id, or a page of those that a deleted tenant had.
-- Arguments: `record` and its id; or `tenant`, its name and when it was deleted.
-- Reply: how many it erased; the gate's reply.
local erasure = require('erasure')
local gate = require('gate')
local keys = require('keys')
local record = require('record')
local script = require('script')

local DELIVERIES_PER_CALL = 500

local what, name = script.take(2)
local ids = { name }
if what == 'tenant' then
  local deleted = script.take(1)
  ids = redis.call('ZRANGE', keys.tenant_events(name), '-inf', deleted, 'BYSCORE', 'LIMIT', '0', '250')
  for _, id in ipairs(redis.call('ZRANGE', keys.tenant_jobs(name), '-inf', deleted, 'BYSCORE', 'LIMIT', '0', '250')) do
    ids[#ids + 1] = id
  end
end

---@param delivery Delivery
local function withdraw(delivery)
  if record.is_job(delivery.id) then
    script.later('HDEL', keys.job_claims, delivery.job)
  else
    gate.release(delivery.lane, delivery.job)
  end
end

-- A deleted tenant has one tombstone for all its records.
local remember = what == 'tenant' and 0 or erasure.BROKER_KEEPS
local erased, deliveries = 0, 0
for _, id in ipairs(ids) do
  local header = deliveries < DELIVERIES_PER_CALL and record.header(id)
  if header then
    erased, deliveries = erased + 1, deliveries + record.open(id)
    erasure.erase(id, header, remember, withdraw)
  end
end
if what == 'tenant' and redis.call('EXISTS', keys.tenant_history(name)) == 0 then
  redis.call('ZREM', keys.history_oldest, name)
end
return { erased, gate.run() }
