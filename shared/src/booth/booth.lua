-- One worker's reports and questions, all that have gathered since its last call. The modules `start`, `settle` and
-- `desk` come from the webhooks' scripts or from the jobs'.
-- Arguments: a packed list of the policy, the reports and the tickets; then each report's sealed attempt.
-- Reply: Redis's time; whether each report counted; and for each ticket its verdict, its slot, how late it may be,
--   whether it is a probe, and the revision of its endpoint's settings.
local desk = require('desk')
local script = require('script')
local settle = require('settle')
local start = require('start')

local policy, reports, tickets = unpack(cmsgpack.unpack((script.take(1))))

local jobs = {}
for index = 1, #reports + #tickets do
  jobs[index] = (reports[index] or tickets[index - #reports])[1]
end
desk.claims:fetch(jobs)

local counted, answers = {}, {}
for index = 1, #reports do
  local report, attempt = reports[index], script.take(1)
  counted[index] = desk.claims:holder(report[1]) == report[2] and 1 or 0
  if counted[index] == 1 then
    settle(report, attempt, policy)
  end
end
for index = 1, #tickets do
  local verdict, slot, tolerance, is_probe, revision = start(unpack(tickets[index]))
  local at = 5 * index - 4
  answers[at], answers[at + 1], answers[at + 2] = verdict, slot or 0, tolerance or 0
  answers[at + 3], answers[at + 4] = is_probe and 1 or 0, revision or 0
end
desk.run()
return { script.now, counted, answers }
