-- Describes the server that holds this namespace, and stamps an empty namespace with our format and key.
-- Keys: the format's number; the ids of the encryption keys that have been used.
-- Arguments: our format's number; the ids of our keys, the one that encrypts first.
-- Reply: the stored format's number; whether we have one of the keys; the text of INFO.
local format_key, used_keys, ours = KEYS[1], KEYS[2], ARGV[1]

local stored = redis.call('GET', format_key) or ours
local has_key = stored ~= ours or redis.call('EXISTS', used_keys) == 0
for index = 2, #ARGV do
  has_key = has_key or redis.call('SISMEMBER', used_keys, ARGV[index]) == 1
end
if stored == ours and has_key and redis.call('SISMEMBER', used_keys, ARGV[2]) == 0 then
  -- A replica or a full server refuses these; the caller finds out which from INFO.
  redis.pcall('SET', format_key, ours)
  redis.pcall('SADD', used_keys, ARGV[2])
end

local info = {}
for _, section in ipairs({ 'server', 'memory', 'persistence', 'replication' }) do
  local text = redis.pcall('INFO', section)
  if type(text) == 'string' then
    info[#info + 1] = text
  end
end
return { stored, has_key, table.concat(info) }
