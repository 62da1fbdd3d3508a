---@meta
-- `store/keys.rs` makes this module. A key is a name, or a function from an id to one.

---@type table<string, any>
local keys = {}
return keys
