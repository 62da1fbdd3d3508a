-- Which start of each job may settle it: a hash from the job's id to BullMQ's count of its starts, or to 0 if none has
-- begun. Only the latest start holds a claim, so a worker that wakes late cannot overwrite a newer result.
local script = require('script')

---@class Claims
---@field key string
---@field holders table<string, integer|false>
---@field changed table<string, boolean>
local claims = {}

---@param key string
---@return Claims
function claims.at(key)
  return setmetatable({ key = key, holders = {}, changed = {} }, { __index = claims })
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

--- Has `script.flush` write the changes.
function claims:save()
  for job in pairs(self.changed) do
    local holder = self.holders[job]
    if holder then
      script.later('HSET', self.key, job, script.text(holder))
    else
      script.later('HDEL', self.key, job)
    end
  end
end

return claims
