-- Looks through a bounded stretch of an index, newest first, for records that match a filter.
-- Arguments: the index, its highest and lowest score, how many records and bytes are wanted; a type, a lane and a
--   state, each empty for any.
-- Reply: the ids; their size in all; the last score looked at, or false at the index's end.
local deliveries = require('deliveries')
local keys = require('keys')
local record = require('record')
local script = require('script')

local index, highest, lowest = script.take(3)
local wanted, most_bytes = script.number(), script.number()
local type_name, lane, state = script.take(3)

--- A call stays within a few milliseconds.
local READS = 1000

---@param delivery Delivery
---@return boolean
local function is_in_state(delivery)
  if state == '' or delivery.state ~= 'waiting' then
    return state == '' or state == delivery.state
  end
  local claims = record.is_job(delivery.id) and keys.job_claims or keys.claims
  local is_active = tonumber(redis.call('HGET', claims, delivery.job) or '0') > 0
  return state == (is_active and 'active' or delivery.place > script.now and 'delayed' or 'waiting')
end

local reads = 0

---@param id string
---@return Header? header if the record matches
local function match(id)
  local delivery, header = deliveries.find(id, lane)
  if not header or (type_name ~= '' and header.type ~= type_name) then
    return nil
  elseif lane ~= '' then
    return delivery and is_in_state(delivery) and header or nil
  elseif state == '' then
    return header
  elseif state ~= 'completed' and state ~= 'cancelled' and record.open(id) == 0 then
    return nil
  end
  local all = deliveries.of_record(id, header)
  reads = reads + #all
  for _, each in ipairs(all) do
    if is_in_state(each) then
      return header
    end
  end
  return nil
end

local has_filter = type_name .. lane .. state ~= ''
local stretch = redis.call('ZRANGE', index, highest, lowest, 'BYSCORE', 'REV', 'WITHSCORES',
  'LIMIT', '0', script.text((has_filter and READS or wanted) + 1))
local ids, bytes = {}, 0
for position = 1, #stretch, 2 do
  if #ids == wanted or bytes >= most_bytes or reads >= READS then
    return { ids, bytes, stretch[position - 1] }
  end
  local id = stretch[position]
  local header = match(id)
  reads = reads + 1
  if header then
    ids[#ids + 1], bytes = id, bytes + header.size + 512 * redis.call('HLEN', keys.record(id))
  end
end
return { ids, bytes, false }
