-- Redis runs Lua 5.1. `require` is the one that `store/script.rs` puts before each script.
std = 'lua51'
read_globals = { 'redis', 'cmsgpack', 'KEYS', 'ARGV' }
max_line_length = 132
