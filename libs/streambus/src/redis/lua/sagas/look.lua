#!lua flags=no-writes
-- Read how far a saga has copied one of its streams, the stream's last ID, and the time.
-- KEYS     stream, then the group's state, waitingGates, dead and lent
-- ARGV[1]  the group
-- Returns  { the ID up to which nothing is left to copy, the last ID, the time in ms }, or nil if the group is not there
--#include lib/now
--#include lib/stream-info
--#include consuming/lib/need

local stream = KEYS[1]
local routed, cursor = unpack(redis.call('HMGET', KEYS[2], 'routed', 'cursor'))
local need = routed and groupNeed(stream, ARGV[1], { KEYS[2], KEYS[3], KEYS[4] }, false)
if not need then return nil end
-- Skip the entries that the group has finished: they need no copying, and most may be of other types.
local finished = redis.call('EXISTS', KEYS[5]) == 0 and (idBefore(cursor, need) and cursor or need ~= '0-0' and previousId(need))
return { finished and idBefore(routed, finished) and finished or routed, streamInfo(stream)['last-generated-id'], nowMs() }
