-- One worker's reports and questions, all that have gathered since its last call. The modules `start`, `settle` and
-- `desk` come from the webhooks' scripts or from the jobs'.
-- Arguments: the packed policy; how many reports; how many tickets; the job of each of those; each report's sealed
--   attempt and its fields; each ticket's fields.
-- Reply, packed: Redis's time; whether each report counted; and what `start` returns for each ticket.
local desk = require('desk')
local script = require('script')

local policy, reports, tickets = script.fields(), script.number(), script.number()
local jobs = { script.take(reports + tickets) }
desk.claims:fetch(jobs)

---@param job string
---@param attempt string
---@param holder integer
---@param ... any the report's other fields
---@return boolean counts
local function hear(job, attempt, holder, ...)
  return desk.claims:holder(job) == holder and require('settle')(job, attempt, policy, ...)
end

local counted, rulings = {}, {}
for index = 1, reports do
  counted[index] = hear(jobs[index], script.take(1), script.fields())
end
for index = 1, tickets do
  rulings[index] = { require('start')(jobs[reports + index], script.fields()) }
end
desk.run()
return cmsgpack.pack({ script.now, counted, rulings })
