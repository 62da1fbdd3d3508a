-- A worker says how an attempt ended. That frees its slot, and moves the delivery and the endpoint's health on.
local gate = require('gate')
local health = require('health')
local limits = require('limits')
local record = require('record')
local script = require('script')

---@param report any[] as `Report` in `booth/mod.rs` is packed
---@param attempt string sealed; empty if none is spent
---@param policy Policy
return function(report, attempt, policy)
  local job, _, state, number, tenant, size, due, lag, code, retry_in = unpack(report)
  local _, name = record.split_job_id(job)
  local lane = gate.release(name, job)
  limits.allow_for_lag(lane, gate.tenant(lane.tenant), lag)
  if state == 'completed' and attempt ~= '' then
    health.succeeded(name, lane)
    record.complete(job, attempt, number, tenant, size, due)
    return
  end

  local delivery, retry_after, is_probe = assert(record.of_job(job)), unpack(report, 11)
  if code ~= '' then
    health.failed(name, lane, policy, code, retry_after, is_probe)
  end
  if attempt ~= '' then
    record.log_failure(delivery, attempt, state == 'waiting')
  end
  if state == 'dead' then
    record.bury(delivery, code)
  elseif state == 'completed' then
    record.close(delivery, state)
  else
    if attempt ~= '' or retry_in > 0 or (is_probe and health.has_probed_long(lane)) then
      delivery.place = script.stamp() + retry_in
    end
    record.save(delivery)
    gate.line_up(name, job, delivery.place)
  end
end
