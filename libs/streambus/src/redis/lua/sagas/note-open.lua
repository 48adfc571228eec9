#!lua flags=allow-oom
-- List an instance as open or take it off that list, and keep retention off the oldest open one's history.
-- KEYS     open instances, needs, once
-- ARGV     the saga's name as a reader; the instance's ID; the time of its start; if it has ended, how long to remember that
--#include lib/now

local reader, id, startedMs, endedForMs = unpack(ARGV)
-- A pod that was frozen may carry out an instance's first step after its last.
local token = 'ended ' .. startedMs .. ' ' .. id
if endedForMs then
  redis.call('ZREM', KEYS[1], id)
  redis.call('HSET', KEYS[3], token, digits(nowMs() + endedForMs) .. ' 0-0 0')
elseif redis.call('HEXISTS', KEYS[3], token) == 0 then
  redis.call('ZADD', KEYS[1], startedMs, id)
end
local oldest = redis.call('ZRANGE', KEYS[1], 0, 0, 'WITHSCORES')[2]
if oldest then redis.call('HSET', KEYS[2], reader, digits(oldest) .. '-0') else redis.call('HDEL', KEYS[2], reader) end
