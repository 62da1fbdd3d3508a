-- Stands where the gate does for webhooks. Jobs need no gate: BullMQ times them, and limits how many run.
local keys = require('keys')

local desk = { claims = require('claims').at(keys.job_claims) }

function desk.run()
  desk.claims:save()
end

return desk
