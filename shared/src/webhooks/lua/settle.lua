-- Records how attempts ended, frees their slots, and lets the next deliveries go.
-- Arguments: failures that open the breaker, how long failure may last; then each report as `read_report` takes it.
-- Reply, for each: the delivery's state, or `stale` if the reporter no longer holds it.
local gate = require('gate')
local health = require('health')
local limits = require('limits')
local record = require('record')
local script = require('script')

---@type Policy
local policy = { breaker_failures = script.number(), disable_after = script.number() }

local function read_report()
  local report = { job = script.take(1), holder = script.number() }
  -- `attempt` is empty if none is spent, and `code` unless the receiver failed.
  report.state, report.attempt, report.code = script.take(3)
  report.retry_in, report.retry_after, report.lag = script.number(), script.number(), script.number()
  report.is_probe = script.number() == 1
  return report
end

---@param report table
---@return string
local function settle(report)
  local delivery = record.of_job(report.job)
  if not delivery or not record.is_held_by(delivery, report.holder) then
    return 'stale'
  end
  local lane, tenant = gate.of(delivery)
  local attempt = report.attempt ~= '' and report.attempt or nil
  gate.release(delivery)
  limits.allow_for_lag(lane, tenant, report.lag)
  if report.code ~= '' then
    health.failed(delivery.lane, lane, report, policy)
  elseif attempt then
    health.succeeded(delivery.lane, lane)
  end

  if report.state == 'waiting' then
    if attempt or report.retry_in > 0 or (report.is_probe and health.has_probed_long(lane)) then
      delivery.place = script.stamp() + report.retry_in
    end
    gate.line_up(delivery)
  elseif report.state == 'dead' then
    delivery.cause = report.code
  end
  record.settle(delivery, report.state, attempt)
  return report.state
end

local states = {}
while script.more() do
  states[#states + 1] = settle(read_report())
end
gate.run()
return states
