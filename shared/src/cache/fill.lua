-- Caches a value, unless its key has changed since the caller looked.
-- Arguments: the key; what the caller saw there, or nothing; the value; milliseconds to keep it.
local key, seen, value, lifetime = unpack(ARGV)

if (redis.call('GET', key) or '') == seen then
  redis.call('SET', key, value, 'PX', lifetime)
end
