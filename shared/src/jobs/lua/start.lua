-- A worker claims a job that BullMQ has given it. The verdicts are those of the webhooks' `start.lua`.
local claims = require('desk').claims
local record = require('record')

---@param job string
---@param holder integer BullMQ's count of its starts
---@param _ number
---@param is_alone boolean whether the worker runs no other suspect
---@return string verdict
return function(job, holder, _, is_alone)
  if holder == 1 and not claims:holder(job) and record.is_untouched(job) then
    claims:set(job, holder)
    return 'send'
  end

  local deliveries = require('deliveries')
  local delivery, claimed = deliveries.of_job(job), claims:holder(job) or 0
  if not delivery or delivery.state ~= 'waiting' then
    return delivery and delivery.state == 'dead' and 'dead' or 'finished'
  elseif holder < claimed then
    return 'superseded'
  end
  local crashes = deliveries.judge_crashes(delivery, claimed > 0 and holder > claimed)
  if crashes == 'poison' then
    deliveries.bury(delivery, 'worker_crashed')
    claims:set(job, false)
    return 'buried'
  elseif crashes == 'suspect' and not is_alone then
    claims:set(job, false)
    return 'suspect'
  end
  claims:set(job, holder)
  return 'send'
end
