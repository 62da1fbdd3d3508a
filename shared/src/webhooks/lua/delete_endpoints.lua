-- Deletes some of a tenant's endpoints. Each lane stays until workers have cancelled its backlog.
-- Arguments: the tenant; then each endpoint's id, and its external id or nothing.
-- Reply: the gate's.
local gate = require('gate')
local keys = require('keys')
local script = require('script')

local tenant = script.take(1)
while script.more() do
  local id, external_id = script.take(2)
  local lane = gate.find(id)
  if lane and lane.status ~= 'deleted' then
    lane.status = 'deleted'
    redis.call('DEL', keys.endpoint(id))
    redis.call('ZREM', keys.endpoints, id)
    redis.call('ZREM', keys.tenant_endpoints(tenant), id)
    redis.call('HDEL', keys.tenant_routes(tenant), id)
    redis.call('HDEL', keys.tenant_external_ids(tenant), external_id)
  end
end
if redis.call('EXISTS', keys.tenant_routes(tenant)) == 1 then
  redis.call('SET', keys.tenant_routes_version(tenant), script.text(script.stamp()))
else
  redis.call('DEL', keys.tenant_routes_version(tenant))
end
return gate.run()
