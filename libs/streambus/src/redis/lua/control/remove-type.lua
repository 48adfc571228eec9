#!lua flags=allow-oom
-- Take a type off a group's list, and free keys that wait for a process that knows it.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, type, limit }
-- Returns  'removed' | 'more' (call again)
--#include consuming/lib/unstick

local ANY_SCHEMA = 999999

redis.call('HDEL', K.types, request.type)
redis.call('HDEL', K.state, 'backfill ' .. request.type)
local freed = unstick({ [request.type] = ANY_SCHEMA, [request.type .. ' keys'] = ANY_SCHEMA }, request.limit)
shouldWake = true
commit()
return #freed == request.limit and 'more' or 'removed'
