return function(call)
  script.run_when_full()
  if redis.call('GET', keys.format) == '1' then redis.call('MSET', keys.format, call.format, keys.migration, '') end
  return redis.call('GET', keys.migration) or nil
end
