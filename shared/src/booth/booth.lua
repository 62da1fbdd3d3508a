-- One worker's reports and questions, all that have gathered since its last call. The modules `start`, `settle` and
-- `desk` come from the webhooks' scripts or from the jobs'.
-- Arguments: the packed policy; how many reports; how many tickets; the job of each of those; each report's sealed
--   attempt and its fields; each ticket's fields.
-- Reply: Redis's time; whether each report counted; and for each ticket its verdict, its slot, how late it may be,
--   whether it is a probe, and the revision of its endpoint's settings.
local desk = require('desk')
local script = require('script')

local policy, reports, tickets = script.fields(), script.number(), script.number()
local jobs = { script.take(reports + tickets) }
desk.claims:fetch(jobs)

---@param job string
---@param attempt string
---@param holder integer
---@param ... any the report's other fields
---@return 1|0
local function hear(job, attempt, holder, ...)
  return desk.claims:holder(job) == holder and require('settle')(job, attempt, policy, ...) and 1 or 0
end

local counted, answers = {}, {}
for index = 1, reports do
  counted[index] = hear(jobs[index], script.take(1), script.fields())
end
for index = 1, tickets do
  local verdict, slot, tolerance, is_probe, revision = require('start')(jobs[reports + index], script.fields())
  local at = 5 * index - 4
  answers[at], answers[at + 1], answers[at + 2] = verdict, slot or 0, tolerance or 0
  answers[at + 3], answers[at + 4] = is_probe and 1 or 0, revision or 0
end
desk.run()
return { script.now, counted, answers }
