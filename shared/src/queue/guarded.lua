local at = 1
while ARGV[at] do
  local last = at + 1 + ARGV[at + 1]
  if tostring(redis.call(unpack(ARGV, at + 2, last))) ~= ARGV[at] and ARGV[at] ~= '' then return 0 end
  at = last + 1
end
return 1
