-- The end of a record.
local deliveries = require('deliveries')
local keys = require('keys')
local record = require('record')
local script = require('script')

local erasure = {}

--- Seconds: the least that an idempotency key lasts, and the most that a message can wait on the broker.
local KEY_LIVES = 86400
erasure.BROKER_KEEPS = 14 * 86400

--- Removes a record and all that points at it. A tombstone keeps a repeated request from bringing it back; a deleted
--- tenant has one for all its records.
---@param id string
---@param header Header
---@param why 'aged'|'deleted'|'tenant_deleted'
---@param withdraw fun(delivery: Delivery) takes a waiting delivery out of wherever it waits
function erasure.erase(id, header, why, withdraw)
  local open = record.open(id)
  if open == 0 then
    record.count_history(id, header.tenant, -1)
  else
    record.count_usage(header.tenant, header.size, open, 0)
    for _, delivery in ipairs(deliveries.of_record(id, header)) do
      if delivery.state == 'dead' then
        deliveries.exhume(delivery)
      elseif delivery.state == 'waiting' then
        withdraw(delivery)
        script.later('SADD', keys.litter, delivery.job)
      end
    end
  end
  redis.call('UNLINK', keys.record(id))
  local all, tenants = record.indexes(id, header.tenant)
  script.later('ZREM', all, id)
  script.later('ZREM', tenants, id)
  local key_lives = header.fingerprint ~= '' and KEY_LIVES + 1 - (script.now - header.created) / script.SECOND or 0
  local seconds = why == 'deleted' and erasure.BROKER_KEEPS or why == 'aged' and key_lives or 0
  if seconds >= 1 then
    redis.call('SET', keys.tombstone(id), header.fingerprint, 'EX', script.text(seconds))
  end
end

return erasure
