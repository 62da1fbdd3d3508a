-- Stores jobs' records. Each is noted as unqueued until the caller, or else the upkeep, has added it to BullMQ.
-- Arguments, for each: its id, packed header, sealed arguments, and when it was accepted or 0 for just now.
-- Reply, packed, for each: `new`, `known` or `conflict`.
local keys = require('keys')
local record = require('record')
local script = require('script')

local verdicts = {}
while script.more() do
  local id, packed_header, body = script.take(3)
  local header, taken = record.name_header(script.stamp(), cmsgpack.unpack(packed_header)), record.fingerprint(id)
  local is_void = record.was_erased(header.tenant, script.number())
  if taken and taken ~= header.fingerprint then
    verdicts[#verdicts + 1] = 'conflict'
  elseif taken or is_void then
    verdicts[#verdicts + 1] = 'known'
  else
    record.create(id, header, packed_header, body, record.new_deliveries({ header.type }))
    script.later('SADD', keys.unqueued, record.job_id(id, header.type, 1))
    script.later('SADD', keys.processors, header.type)
    verdicts[#verdicts + 1] = 'new'
  end
end
script.flush()
return cmsgpack.pack(verdicts)
