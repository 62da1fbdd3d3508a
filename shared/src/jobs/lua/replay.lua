-- Begins the next run of those of these jobs that are dead, and notes each as unqueued.
-- Arguments, for each: its id and its processor.
-- Reply: the ids of the new runs.
local deliveries = require('deliveries')
local keys = require('keys')
local script = require('script')

local runs = {}
while script.more() do
  local delivery = deliveries.find(script.take(2))
  if delivery and delivery.state == 'dead' then
    deliveries.rerun(delivery)
    script.later('SADD', keys.unqueued, delivery.job)
    runs[#runs + 1] = delivery.job
  end
end
script.flush()
return runs
