---@meta
-- What Redis gives a script, for the type checker.

---@type string[]
KEYS = {}
---@type string[]
ARGV = {}

redis = {}

---@param command string
---@param ... string
---@return any
function redis.call(command, ...) end

---@param command string
---@param ... string
---@return any
function redis.pcall(command, ...) end

cmsgpack = {}

---@param value any
---@return string
function cmsgpack.pack(value) end

---@param packed string
---@return any ...
function cmsgpack.unpack(packed) end
