-- Which start of each job may settle it: a hash from the job's id to BullMQ's count of its starts, or to 0 if none has
-- begun. Only the latest start holds a claim, so a worker that wakes late cannot overwrite a newer result.
local script = require('script')

---@class Claims
---@field key string
---@field holders table<string, integer|false>
---@field changed table<string, boolean>
local claims = {}
claims.__index = claims

--- Redis searches a hash of up to 512 short fields from end to end. One field of over 64 bytes makes it a real table
--- for good, which pays once a call changes this many.
local WORTH_A_TABLE, LONG_FIELD = 8, string.rep('-', 65)

---@param key string
---@return Claims
function claims.at(key)
  return setmetatable({ key = key, holders = {}, changed = {} }, claims)
end

--- Reads many with one command.
---@param jobs string[]
function claims:fetch(jobs)
  for index, holder in ipairs(redis.call('HMGET', self.key, unpack(jobs))) do
    self.holders[jobs[index]] = tonumber(holder) or false
  end
end

---@param job string
---@return integer|false
function claims:holder(job)
  if self.holders[job] == nil then
    self:fetch({ job })
  end
  return self.holders[job]
end

---@param job string
---@param holder integer|false
function claims:set(job, holder)
  self.holders[job], self.changed[job] = holder, true
end

--- Writes the changes, and flushes the script.
function claims:save()
  local held = 0
  for job in pairs(self.changed) do
    local holder = self.holders[job]
    if holder then
      held = held + 1
      script.later('HSET', self.key, job, script.text(holder))
    else
      script.later('HDEL', self.key, job)
    end
  end
  script.flush()
  if held >= WORTH_A_TABLE then
    redis.call('HSET', self.key, LONG_FIELD, '')
    redis.call('HDEL', self.key, LONG_FIELD)
  end
end

return claims
