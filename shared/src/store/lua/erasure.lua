-- The end of a record.
local deliveries = require('deliveries')
local keys = require('keys')
local record = require('record')
local script = require('script')

local erasure = {}

--- Seconds: the least that an idempotency key lasts, and the most that a message can wait on the broker.
local KEY_LIVES = 86400
erasure.BROKER_KEEPS = 14 * 86400

--- Removes a record and all that points at it.
---@param id string
---@param header Header
---@param remember number seconds for which a tombstone keeps a repeated request from bringing it back
---@param withdraw fun(delivery: Delivery) takes a waiting delivery out of wherever it waits
function erasure.erase(id, header, remember, withdraw)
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
  if remember >= 1 then
    redis.call('SET', keys.tombstone(id), header.fingerprint, 'EX', script.text(remember))
  end
end

--- Removes a record that no delivery waits in. Its idempotency key lives on.
---@param id string
---@param header Header
function erasure.expire(id, header)
  local key_lives = header.fingerprint ~= '' and KEY_LIVES + 1 - (script.now - header.created) / script.SECOND or 0
  erasure.erase(id, header, key_lives, function(delivery) error(delivery.job .. ' is still waiting') end)
end

return erasure
