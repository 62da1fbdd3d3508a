-- Reads what a list shows of each delivery.
-- Arguments, for each: the record's id, the lane.
-- Reply, for each that exists: the id, and the record's fields for the header, that delivery and its last attempt.
local deliveries = require('deliveries')
local keys = require('keys')
local script = require('script')

local excerpts = {}
while script.more() do
  local id, lane = script.take(2)
  local delivery = deliveries.find(id, lane)
  if delivery then
    local fields = {}
    for _, name in ipairs({ 'header', 'd:' .. lane, 'a:' .. lane .. ':' .. delivery.attempts }) do
      local value = redis.call('HGET', keys.record(id), name)
      if value then
        fields[#fields + 1], fields[#fields + 2] = name, value
      end
    end
    excerpts[#excerpts + 1] = { id, fields }
  end
end
return excerpts
