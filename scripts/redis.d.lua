---@meta
-- What Redis gives a script, and the names that `store/keys.rs` makes, for the type checker.

---@type string[], string[]
KEYS, ARGV = {}, {}
---@type { call: (fun(command: string, ...: string|number): any), pcall: fun(command: string, ...: string|number): any }
redis = {}
---@type { pack: (fun(value: any): string), unpack: fun(packed: string): any, any }
cmsgpack = {}
---@type table<string, any>
keys = {}
