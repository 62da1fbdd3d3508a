-- One worker's reports and questions, all that have gathered since its last call.
-- Arguments: a packed list of the policy, the reports and the tickets; then each report's sealed attempt.
-- Reply: Redis's time; whether each report counted; and for each ticket its verdict, its slot, how late it may be,
--   whether it is a probe, and the revision of its endpoint's settings.
local gate = require('gate')
local limits = require('limits')
local script = require('script')
local settle = require('settle')
local start = require('start')

local breaker_failures, disable_after, reports, tickets = unpack(cmsgpack.unpack((script.take(1))))
local policy = { breaker_failures = breaker_failures, disable_after = disable_after }

local jobs = {}
for index = 1, #reports + #tickets do
  jobs[index] = (reports[index] or tickets[index - #reports])[1]
end
gate.claims:fetch(jobs)

local counted, answers = {}, {}
for index = 1, #reports do
  counted[index] = settle(reports[index], script.take(1), policy) and 1 or 0
end
for index = 1, #tickets do
  local verdict, slot, lane = start(unpack(tickets[index]))
  local at = 5 * index - 4
  answers[at], answers[at + 1] = verdict, slot
  answers[at + 2] = lane and limits.tolerance(lane, gate.tenant(lane.tenant)) or 0
  answers[at + 3], answers[at + 4] = lane and lane.probes and 1 or 0, lane and lane.revision or 0
end
gate.run()
return { script.now, counted, answers }
