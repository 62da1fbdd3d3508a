-- Describes the server that holds this namespace, and stamps an empty namespace with our format.
-- Arguments: our format's number.
-- Reply: the stored format's number, and the text of INFO.
local format_key, ours = KEYS[1], ARGV[1]

local stored = redis.call('GET', format_key)
if not stored then
  -- A replica or a full server refuses this; the caller finds out which from INFO.
  redis.pcall('SET', format_key, ours)
end

local info = {}
for _, section in ipairs({ 'server', 'memory', 'persistence', 'replication' }) do
  local text = redis.pcall('INFO', section)
  if type(text) == 'string' then
    info[#info + 1] = text
  end
end
return { stored or ours, table.concat(info) }
