return function(call)
  return script.shifts_on_duty() < call.enough and redis.call('SET', keys.shift_called, '1', 'NX', 'EX', '5') ~= false
end
