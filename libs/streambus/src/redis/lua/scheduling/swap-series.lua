#!lua flags=allow-oom
-- Store or remove a recurring event, unless it has changed since the caller read it.
-- KEYS     series, their turns
-- ARGV     its name; the record as it was read; the new one; its turn. '' stands for no record.
-- Returns  1 | 0 (nothing written)
local name, expected, record = ARGV[1], ARGV[2], ARGV[3]
if (redis.call('HGET', KEYS[1], name) or '') ~= expected then return 0 end
if record == '' then
  redis.call('ZREM', KEYS[2], name)
  redis.call('HDEL', KEYS[1], name)
else
  redis.call('ZADD', KEYS[2], ARGV[4], name)
  redis.call('HSET', KEYS[1], name, record)
end
return 1
