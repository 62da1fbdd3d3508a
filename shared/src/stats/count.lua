-- Reads what BullMQ cannot say, from the 2,000 lanes with a backlog that are worst off. It changes nothing.
-- Reply: how many deliveries are not due yet; the longest that a due one has waited; the dead letters; the shifts on
--   duty; when the drain last ran; the counters.
local health = require('health')
local keys = require('keys')
local script = require('script')
local shifts = require('shifts')

local not_due, oldest, now = 0, script.now, script.text(script.now)
for _, id in ipairs(health.backlogged(2000)) do
  local head = script.first_score(keys.line(id))
  if head then
    not_due = not_due + redis.call('ZCOUNT', keys.line(id), now, '+inf')
    if head < oldest and cmsgpack.unpack(redis.call('GET', keys.lane(id))).status ~= 'paused' then
      oldest = head
    end
  end
end
return {
  not_due, script.now - oldest, redis.call('ZCARD', keys.dead), shifts.on_duty(),
  redis.call('HGET', keys.upkeep, 'drained'), redis.call('HGETALL', keys.totals),
}
