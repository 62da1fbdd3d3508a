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
return function(job, attempt, policy, state, number, tenant, size, due, lag, code, retry_in, retry_after, is_probe)
  local id, name, run = record.split_job_id(job)
  local lane = gate.release(name, job)
  limits.allow_for_lag(lane, gate.tenant(lane.tenant), lag)
  if state == 'completed' and attempt ~= '' then
    health.succeeded(name, lane)
    record.complete(id, name, run, attempt, number, tenant, size, due)
    return
  end

  local deliveries = require('deliveries')
  local delivery = assert(deliveries.of_job(job))
  if code ~= '' then
    health.failed(name, lane, policy, code, retry_after, is_probe)
  end
  if attempt ~= '' then
    deliveries.log_failure(delivery, attempt, state == 'waiting')
  end
  if state == 'dead' then
    deliveries.bury(delivery, code)
  elseif state == 'completed' then
    deliveries.close(delivery, state)
  else
    if attempt ~= '' or retry_in > 0 or (is_probe and health.has_probed_long(lane)) then
      delivery.place = script.stamp() + retry_in
    end
    deliveries.save(delivery)
    gate.line_up(name, job, delivery.place)
  end
end
