return function(call)
  return redis.call('SCAN', call.cursor, 'MATCH', KEYS[1] .. '[lt][ae]n*ate', 'COUNT', '5000')
end
