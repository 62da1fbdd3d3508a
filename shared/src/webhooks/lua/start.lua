-- Workers ask whether, and when, they may send the jobs that they hold.
-- Arguments, for each job: its id, BullMQ's count of its starts, the slot it has booked or 0, whether the worker has
--   the body, and whether it runs no other suspect.
-- Reply: Redis's time, and for each job a verdict with what `pacing.rs` reads after it:
--   finished, dead   nothing is left to send
--   superseded       a later start holds it
--   park             it is not its turn
--   suspect          it may be what kills workers: ask again, alone
--   fetch            the body is large: read it, then ask again
--   wait             a slot is booked: ask again just before it, in case the endpoint is held by then
--   send             send it at its slot
--   ended            it has just been cancelled, or become a dead letter
local gate = require('gate')
local keys = require('keys')
local limits = require('limits')
local record = require('record')
local script = require('script')

local SMALL_BODY, NEAR = 32 * 1024, 50e3

---@param delivery Delivery
---@return table
local function describe(delivery)
  local header = delivery.header
  return { header.tenant, header.type, header.created, header.trace, delivery.attempts + 1, delivery.tries }
end

---@param delivery Delivery
---@param state 'cancelled'|'dead'
---@param cause string
---@return table
local function finish(delivery, state, cause)
  gate.release(delivery)
  delivery.cause = cause
  record.settle(delivery, state)
  return { 'ended', describe(delivery), cause }
end

---@param job string
---@param holder integer
---@param booked number
---@param has_body boolean
---@param is_alone boolean
---@return table
local function start(job, holder, booked, has_body, is_alone)
  local delivery = record.of_job(job)
  if not delivery or not record.is_pending(delivery) then
    return { delivery and delivery.state == 'dead' and 'dead' or 'finished', delivery and delivery.cause }
  elseif delivery.state == 'waiting' and not gate.is_out(job) then
    return { 'park' }
  end

  local lane, tenant = gate.of(delivery)
  local objection = record.challenge(delivery, holder, is_alone)
  if objection == 'poison' then
    return finish(delivery, 'dead', 'worker_crashed')
  elseif objection then
    return { objection }
  elseif lane.status == 'deleted' then
    return finish(delivery, 'cancelled', '')
  elseif lane.status == 'disabled' then
    return finish(delivery, 'dead', 'endpoint_disabled')
  elseif not has_body and delivery.header.size > SMALL_BODY then
    return { 'fetch', describe(delivery) }
  end

  local slot = gate.start(delivery, booked)
  if not slot then
    gate.release(delivery)
    record.settle(delivery, 'waiting')
    gate.line_up(delivery)
    return { 'park' }
  end
  record.claim(delivery, holder)
  if slot > script.now + NEAR then
    return { 'wait', slot }
  end
  local body = not has_body and redis.call('HGET', keys.record(delivery.id), 'body')
  return { 'send', describe(delivery), slot, limits.tolerance(lane, tenant), lane.probes and 1 or 0, lane.revision, body }
end

local verdicts = {}
while script.more() do
  local job, holder, booked = script.take(1), script.number(), script.number()
  verdicts[#verdicts + 1] = start(job, holder, booked, script.number() == 1, script.number() == 1)
end
gate.run()
return { script.now, verdicts }
