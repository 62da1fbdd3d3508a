-- Marks a tenant as deleted, and revokes its tokens. Upkeep erases the rest if the caller does not get that far.
-- Arguments: the tenant.
-- Reply: the time. What it had until then is to go.
local erasure = require('erasure')
local keys = require('keys')
local script = require('script')

local tenant = script.take(1)
redis.call('ZADD', keys.erasing, script.text(script.now), tenant)
redis.call('SET', keys.tenant_erased(tenant), script.text(script.now), 'EX', script.text(erasure.BROKER_KEEPS))
redis.call('DEL', keys.tenant_tokens(tenant))
return script.now
