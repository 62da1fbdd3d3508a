-- Drops one page of what is no longer to be kept.
-- Arguments: how long history is kept; how many records of it at most; how long dead letters are kept, or 0 for ever.
-- Reply: whether there may be more.
local deliveries = require('deliveries')
local erasure = require('erasure')
local keys = require('keys')
local record = require('record')
local script = require('script')

local retention, history_limit, dead_retention = script.number(), script.number(), script.number()

local PAGE = 500
local effort = 0

---@param index string
---@param latest number
---@param most number
---@return string[]
local function oldest(index, latest, most)
  return redis.call('ZRANGE', index, '-inf', script.text(latest), 'BYSCORE', 'LIMIT', '0', script.text(most))
end

---@param tenant string
---@param latest number
---@param most number
local function drop_history(tenant, latest, most)
  local history = keys.tenant_history(tenant)
  for _, id in ipairs(oldest(history, latest, most)) do
    erasure.expire(id, assert(record.header(id)))
    effort = effort + 1
  end
  local first = script.first_score(history)
  if first then
    redis.call('ZADD', keys.history_oldest, script.text(first), tenant)
  else
    redis.call('ZREM', keys.history_oldest, tenant)
  end
end

local expired = script.now - retention
for _, tenant in ipairs(oldest(keys.history_oldest, expired, 100)) do
  drop_history(tenant, expired, PAGE - effort)
  effort = effort + 1
  if effort >= PAGE then
    break
  end
end

local excess = tonumber(redis.call('HGET', keys.totals, 'history') or '0') - history_limit
if effort == 0 and excess > 0 then
  drop_history(redis.call('ZRANGE', keys.history_size, '0', '0', 'REV')[1], script.now, math.min(excess, PAGE))
end

if effort == 0 and dead_retention > 0 then
  for _, letter in ipairs(oldest(keys.dead, script.now - dead_retention, PAGE)) do
    deliveries.close(deliveries.of_letter(letter), 'cancelled')
    effort = effort + 1
  end
end

script.flush()
return effort > 0
