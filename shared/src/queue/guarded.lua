local at = 1
while ARGV[at] do
  if tostring(redis.call(unpack(ARGV, at + 2, at + 1 + ARGV[at + 1]))) ~= ARGV[at] and ARGV[at] ~= '' then return 0 end
  at = at + 2 + ARGV[at + 1]
end
return 1
