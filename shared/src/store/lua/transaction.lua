-- Does what MULTI would, in a Redis that is too full for it. Each command is a count and then that many words.
redis.call('DEL', KEYS[1])
local replies, at = {}, 1
while at < #ARGV do
  replies[#replies + 1], at = redis.call(unpack(ARGV, at + 1, at + ARGV[at])), at + ARGV[at] + 1
end
return replies
