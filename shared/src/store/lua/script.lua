-- What every script needs: the time, its arguments, and writes that wait to share one command.
local keys = require('keys')

local script = {}

script.SECOND = 1e6

local time = redis.call('TIME')
--- Microseconds since 1970, by Redis's clock.
script.now = time[1] * script.SECOND + time[2]

local stamps, taken = 0, 0
local TEXTS = { [-1] = '-1', [0] = '0', '1', [script.now] = string.format('%d', script.now) }

--- A time that nothing else has. Each costs Redis over a microsecond of work, so stamps never outrun the clock.
---@return number
function script.stamp()
  stamps = stamps + 1
  return script.now + stamps
end

--- A whole number as text. Redis would format it as a float, which takes several times as long.
---@param number number
---@return string
function script.text(number)
  return TEXTS[number] or string.format('%d', number)
end

--- A time as the wait until it, or false for never.
---@param at number?
---@return number|false
function script.wait_until(at)
  return at ~= nil and math.max(at - script.now, 0)
end

--- The lowest score in a sorted set.
---@param key string
---@return number?
function script.first_score(key)
  return tonumber(redis.call('ZRANGE', key, '0', '0', 'WITHSCORES')[2])
end

--- The earlier of two times, either of which may be never.
---@param one number?
---@param other number?
---@return number?
function script.sooner(one, other)
  return one and other and math.min(one, other) or one or other
end

--- The next `count` arguments.
---@param count integer
---@return string ...
function script.take(count)
  taken = taken + count
  return unpack(ARGV, taken - count + 1, taken)
end

--- The next argument, as a number.
---@return number
function script.number()
  taken = taken + 1
  return ARGV[taken] + 0
end

--- The values in the next argument, which `pack_fields` in `script.rs` made.
---@return any ...
function script.fields()
  taken = taken + 1
  return cmsgpack.unpack(ARGV[taken])
end

---@return boolean
function script.more()
  return taken < #ARGV
end

--- Lua can spread only some thousands of values into one call.
local SPREAD = 4000

--- Each write is a whole command: its name, its key and its values.
---@type string[][], table<string, table<string, string[]>>
local writes, write_for = {}, {}
---@type table<string, table<string, number>>, table<string, number>
local scores, tallies = {}, {}

--- Puts a write off until `flush`, when all those with the same command and key go as one.
---@param command string
---@param key string
---@param first string
---@param second? string
function script.later(command, key, first, second)
  local write = write_for[command] and write_for[command][key]
  local last = write and #write
  if last and last < SPREAD then
    write[last + 1], write[last + 2] = first, second
  else
    write, write_for[command] = { command, key, first, second }, write_for[command] or {}
    write_for[command][key], writes[#writes + 1] = write, write
  end
end

--- Changes a member's score at `flush`, and removes the member if that leaves nothing.
---@param key string
---@param member string
---@param change number
function script.adjust(key, member, change)
  scores[key] = scores[key] or {}
  scores[key][member] = (scores[key][member] or 0) + change
end

--- Counts towards the deployment's statistics at `flush`.
---@param name string
---@param amount? number
function script.tally(name, amount)
  tallies[name] = (tallies[name] or 0) + (amount or 1)
end

function script.flush()
  if #writes > 0 then
    for _, write in ipairs(writes) do
      redis.call(unpack(write))
    end
    writes, write_for = {}, {}
  end
  for key, changes in pairs(scores) do
    for member, change in pairs(changes) do
      if tonumber(redis.call('ZINCRBY', key, script.text(change), member)) <= 0 then
        redis.call('ZREM', key, member)
      end
    end
    scores[key] = nil
  end
  for name, amount in pairs(tallies) do
    if amount ~= 0 then
      redis.call('HINCRBY', keys.totals, name, script.text(amount))
    end
    tallies[name] = nil
  end
end

return script
