-- Sets the limit that a tenant's endpoints share.
-- Arguments: the tenant; requests a second, or 0 for no limit.
-- Reply: the gate's.
local gate = require('gate')
local limits = require('limits')
local script = require('script')

local tenant, rate = gate.tenant((script.take(1))), script.number()
if rate ~= tenant.rate then
  -- It was worked out at the old rate.
  tenant.gap, tenant.gap_after, tenant.resume_at = nil, nil, nil
end
if rate > 0 then
  tenant.rate, tenant.spacing = rate, limits.spacing(rate)
else
  tenant.rate, tenant.spacing, tenant.slots = nil, nil, nil
end
return gate.run()
