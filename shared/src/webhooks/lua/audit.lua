-- Looks at the next page of parked jobs for any that no line holds. It takes a stall and then a crash to leave one.
local gate = require('gate')
local keys = require('keys')
local parking = require('parking')

local cursor, jobs = parking.scan(redis.call('HGET', keys.upkeep, 'audit') or '0')
gate.promote_strays(jobs)
redis.call('HSET', keys.upkeep, 'audit', cursor)
