-- Replaces values that are still as the caller last saw them.
-- Arguments, for each: the key; the field, or nothing for a string; the old value, or nothing; the new value.
-- Reply: how many were replaced.
local script = require('script')

local replaced = 0
while script.more() do
  local key, field, old, new = script.take(4)
  if field == '' and (redis.call('GET', key) or '') == old then
    replaced = replaced + 1
    redis.call('SET', key, new)
  elseif field ~= '' and (redis.call('HGET', key, field) or '') == old then
    replaced = replaced + 1
    redis.call('HSET', key, field, new)
  end
end
return replaced
