#!lua flags=allow-oom
-- Remove, from the next part of a generation's business IDs, those whose entry is older than a time.
-- KEYS[1]  seen
-- ARGV[1]  the HSCAN cursor    ARGV[2]  the time
-- Returns  the next cursor, which is '0' at the end
--#include lib/chunks
--#include lib/ids
local cursor, found = unpack(redis.call('HSCAN', KEYS[1], ARGV[1], 'COUNT', 1000))
local beforeMs, old = tonumber(ARGV[2]), {}
for i = 1, #found, 2 do
  if idMs(found[i + 1]) < beforeMs then old[#old + 1] = found[i] end
end
callEach('HDEL', KEYS[1], old)
return cursor
