-- A worker asks whether, and when, it may send a job that it holds. The verdict is one of:
--   send        send it at its slot
--   wait        a slot is booked: ask again just before it, in case the endpoint is held by then
--   noted       it only said that it left late
--   park        it is not its turn
--   suspect     it may be what kills workers: ask again, alone
--   superseded  a later start holds it
--   buried, cancelled  it has just become a dead letter, or been cancelled
--   dead, finished     nothing was left to send
local gate = require('gate')
local limits = require('limits')
local record = require('record')
local script = require('script')

local NEAR = 50e3

--- Takes a job that is out away from the gate, for the caller to say what becomes of its delivery.
---@param job string
---@return Delivery
local function recall(job)
  local delivery = assert(require('deliveries').of_job(job))
  gate.release(delivery.lane, job)
  return delivery
end

--- Looks into a job that has started before, or whose lane is closing. No verdict means that it may go on.
---@param lane Lane
---@param job string
---@param has_crashed boolean
---@param is_alone boolean
---@return string? verdict
local function examine(lane, job, has_crashed, is_alone)
  local deliveries = require('deliveries')
  local crashes = deliveries.judge_crashes(assert(deliveries.of_job(job)), has_crashed)
  if has_crashed then
    gate.claim(lane, job, 0)
  end
  if lane.status == 'deleted' then
    deliveries.close(recall(job), 'cancelled')
    return 'cancelled'
  elseif lane.status == 'disabled' or crashes == 'poison' then
    deliveries.bury(recall(job), crashes == 'poison' and 'worker_crashed' or 'endpoint_disabled')
    return 'buried'
  end
  return crashes == 'suspect' and not is_alone and 'suspect' or nil
end

---@param job string
---@param holder integer BullMQ's count of its starts
---@param booked number the slot that it has and has not used, or 0
---@param is_alone boolean whether the worker runs no other suspect
---@param lag number if above 0, it has used that slot, and left this late
---@return string verdict, number? slot, number? tolerance, boolean? is_probe, integer? revision
return function(job, holder, booked, is_alone, lag)
  local claimed = gate.claims:holder(job)
  if not claimed then
    local delivery = require('deliveries').of_job(job)
    local state = delivery and delivery.state
    return state == 'waiting' and 'park' or state == 'dead' and 'dead' or 'finished'
  elseif holder < claimed then
    return 'superseded'
  end

  local _, name = record.split_job_id(job)
  local lane = gate.lane(name)
  local tenant = gate.tenant(lane.tenant)
  if lag > 0 then
    limits.allow_for_lag(lane, tenant, booked, lag)
    return 'noted'
  end
  local verdict = (holder > 1 or limits.is_closing(lane)) and examine(lane, job, claimed > 0 and holder > claimed, is_alone)
  if verdict then
    return verdict
  end

  local slot = limits.book(lane, tenant, claimed == holder, booked)
  if not slot then
    gate.line_up(name, job, recall(job).place)
    return 'park'
  end
  gate.claim(lane, job, holder)
  return slot > script.now + NEAR and 'wait' or 'send', slot, limits.tolerance(lane, tenant) or 0, lane.probes ~= nil, lane.revision
end
