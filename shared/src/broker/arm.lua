---@param arm table `Arm` in `waker.rs`
return function(arm)
  local left = redis.call('PTTL', keys.shift_timer)
  return (left <= 0 or left > arm.good_within_ms) and redis.call('SET', keys.shift_timer, '1', 'PX', arm.lifetime_ms) ~= false
end
