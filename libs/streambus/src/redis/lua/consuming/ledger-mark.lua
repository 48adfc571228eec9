#!lua flags=allow-oom
-- Read a group's oldest unfinished ID, and how many marks its Postgres ledger is known to have. `count` raises that
-- number. Marks are explained in redis/consuming/ledger-watch.ts.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, count?, through?: that mark's }
-- Returns  JSON { count, first?: the `through` of the first mark, need?: the oldest unfinished ID; absent if the group is }
--#include consuming/lib/unfinished
local marks, first = unpack(redis.call('HMGET', K.state, 'ledgerMarks', 'ledgerFirst'))
local need = oldestUnfinished()
if need and request.count and request.count > (tonumber(marks) or 0) then
  marks, first = digits(request.count), first or request.through
  redis.call('HSET', K.state, 'ledgerMarks', marks, 'ledgerFirst', first)
end
return cjson.encode({ count = tonumber(marks) or 0, first = first or nil, need = need })
