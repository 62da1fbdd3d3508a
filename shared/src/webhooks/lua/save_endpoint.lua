-- Creates or changes an endpoint, and applies its limits to its backlog.
-- Arguments: as named below. `revision` is the one that the change was based on, or 0. Empty text leaves a status as it
--   is, and stands for no external id.
-- Reply: `saved`, `outdated`, `taken` (the external id) or `too_many`, packed; then the gate's reply.
local gate = require('gate')
local health = require('health')
local keys = require('keys')
local limits = require('limits')
local script = require('script')

local id, tenant, sealed, patterns, status, external_id, old_external_id = script.take(7)
local revision, rate, concurrency, most_endpoints = script.number(), script.number(), script.number(), script.number()
local has_moved = script.number() == 1

---@param verdict string
local function reply(verdict)
  return { cmsgpack.pack(verdict), gate.run() }
end

local known = gate.find(id)
local holder = external_id ~= '' and redis.call('HGET', keys.tenant_external_ids(tenant), external_id)
if (known and known.revision or 0) ~= revision or (known and known.status == 'deleted') then
  return reply('outdated')
elseif holder and holder ~= id then
  return reply('taken')
elseif not known and redis.call('ZCARD', keys.tenant_endpoints(tenant)) >= most_endpoints then
  return reply('too_many')
end

local lane = assert(gate.find(id, tenant))
lane.revision, lane.spacing, lane.concurrency = revision + 1, limits.spacing(rate), concurrency
lane.moved_in = has_moved and lane.revision or lane.moved_in
-- A resume or a new URL says that the trouble is over.
if has_moved or status == 'active' then
  health.reset(lane)
  lane.retry_after, lane.reduced_slots = nil, nil
end
lane.status = status ~= '' and status or lane.status

redis.call('SET', keys.endpoint(id), sealed)
redis.call('ZADD', keys.endpoints, script.text(lane.created), id)
redis.call('ZADD', keys.tenant_endpoints(tenant), script.text(lane.created), id)
redis.call('HDEL', keys.tenant_external_ids(tenant), old_external_id)
if external_id ~= '' then
  redis.call('HSET', keys.tenant_external_ids(tenant), external_id, id)
end
local route = script.text(lane.created) .. ' ' .. patterns
if redis.call('HGET', keys.tenant_routes(tenant), id) ~= route then
  redis.call('HSET', keys.tenant_routes(tenant), id, route)
  redis.call('SET', keys.tenant_routes_version(tenant), script.text(script.stamp()))
end
return reply('saved')
