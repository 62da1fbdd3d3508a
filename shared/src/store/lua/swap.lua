---@param call table `Swaps` in `place.rs`
return function(call)
  local replaced = 0
  for _, swap in ipairs(call.swaps) do
    local place = swap.field and { swap.key, swap.field } or { swap.key }
    if (redis.call(swap.field and 'HGET' or 'GET', unpack(place)) or '') == ARGV[swap.old] then
      place[#place + 1], replaced = ARGV[swap.new], replaced + 1
      redis.call(swap.field and 'HSET' or 'SET', unpack(place))
      if call.lifetime_ms then
        redis.call('PEXPIRE', swap.key, call.lifetime_ms)
      end
    end
  end
  return replaced
end
