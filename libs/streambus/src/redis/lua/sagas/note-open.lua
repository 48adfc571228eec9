#!lua flags=allow-oom
-- List an instance as open or take it off that list, and keep retention off the oldest open one's history.
-- KEYS     open instances, needs
-- ARGV     the saga's name as a reader; the instance's ID; the time of its start, or '' if it has ended
if ARGV[3] == '' then redis.call('ZREM', KEYS[1], ARGV[2]) else redis.call('ZADD', KEYS[1], ARGV[3], ARGV[2]) end
local oldest = redis.call('ZRANGE', KEYS[1], 0, 0, 'WITHSCORES')[2]
if oldest then redis.call('HSET', KEYS[2], ARGV[1], string.format('%.0f-0', oldest)) else redis.call('HDEL', KEYS[2], ARGV[1]) end
