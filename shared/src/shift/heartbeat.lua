---@param beat table `Beat` in `heartbeat.rs`
return function(beat)
  script.run_when_full()
  redis.call('ZREMRANGEBYSCORE', keys.heartbeats, '-inf', script.text(script.now))
  local was_called = beat.is_new and redis.call('DEL', keys.shift_called) == 1
  if beat.most_shifts and not redis.call('ZSCORE', keys.heartbeats, beat.id)
    and script.shifts_on_duty() >= (was_called and beat.most_shifts or 1) then
    return nil
  end
  redis.call('ZADD', keys.heartbeats, script.text(script.now + 3 * script.SECOND), beat.id)
  redis.call('EXPIRE', keys.heartbeats, '4')
  redis.call('SET', keys.shift_load(beat.id), beat.load, 'EX', '1')
  local shifts = {}
  for index, id in ipairs(redis.call('ZRANGE', keys.heartbeats, '0', '-1')) do
    shifts[index] = { id = id, load = tonumber(redis.call('GET', keys.shift_load(id))) }
  end
  return shifts
end
