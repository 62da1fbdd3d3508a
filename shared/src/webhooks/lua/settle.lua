-- A worker says how an attempt ended. That frees its slot, and moves the delivery and the endpoint's health on.
local gate = require('gate')
local health = require('health')
local limits = require('limits')
local record = require('record')
local script = require('script')

---@param job string
---@param attempt string sealed; empty if none is spent
---@param policy Policy
---@param state string this and the rest are the fields of `Report` in `booth/mod.rs`
---@return boolean counts
return function(job, attempt, policy, state, number, tenant, size, due, code, retry_in, retry_after, is_probe, revision,
                slot, lag, closes)
  local id, name, run = record.split_job_id(job)
  -- What a former URL answers says nothing of the new one, where the worker now sends it instead.
  if code ~= '' and revision < (gate.lane(name).moved_in or 0) then
    return false
  end
  local lane = gate.release(name, job)
  if slot > 0 then
    limits.allow_for_lag(lane, gate.tenant(lane.tenant), slot, lag)
    lane.usual_lag, lane.took = closes and lag or nil, script.now - slot
  end
  if state == 'completed' and attempt ~= '' then
    health.succeeded(name, lane)
    record.complete(id, name, run, attempt, number, tenant, size, due)
    return true
  end

  local deliveries = require('deliveries')
  local delivery = assert(deliveries.of_job(job))
  if code ~= '' then
    health.failed(name, lane, policy, code, is_probe)
  end
  if retry_after > 0 then
    lane.retry_after = math.max(lane.retry_after or 0, script.now + retry_after)
  end
  if attempt ~= '' then
    deliveries.log_failure(delivery, attempt, state == 'waiting')
  end
  if state == 'dead' then
    deliveries.bury(delivery, code)
  elseif state == 'completed' then
    deliveries.close(delivery, state)
  else
    if attempt ~= '' or retry_in > 0 then
      delivery.place = script.stamp() + retry_in
    end
    deliveries.save(delivery)
    gate.line_up(name, job, delivery.place)
  end
  return true
end
