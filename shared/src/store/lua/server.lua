---@param ours table `Describe` in `server.rs`
return function(ours)
  local format = tonumber(redis.call('GET', keys.format)) or ours.format
  local has_key, info = redis.call('EXISTS', keys.key_ids) == 0, {}
  for _, id in ipairs(ours.key_ids) do
    has_key = has_key or redis.call('SISMEMBER', keys.key_ids, id) == 1
  end
  if format <= ours.format and has_key and redis.call('SISMEMBER', keys.key_ids, ours.key_ids[1]) == 0 then
    -- A replica or a full server refuses these; the caller finds out which from INFO.
    redis.pcall('SET', keys.format, format)
    redis.pcall('SADD', keys.key_ids, ours.key_ids[1])
  end
  for _, section in ipairs({ 'server', 'memory', 'persistence', 'replication' }) do
    local text = redis.pcall('INFO', section)
    info[#info + 1] = type(text) == 'string' and text or nil
  end
  return { format = format, is_migrating = redis.call('EXISTS', keys.migration) == 1, has_key = has_key, info = table.concat(info) }
end
