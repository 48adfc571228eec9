#!lua flags=allow-oom
-- Replace one registry record, if nobody else has changed it since it was read.
-- KEYS[1]  registry
-- ARGV[1]  the caller's format    ARGV[2]  field    ARGV[3]  the record as read, or ''    ARGV[4]  the new one, or '' to remove
-- Returns  'swapped' | 'changed' (nothing written)
local registry, format, field, expected, record = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4]
if (redis.call('HGET', registry, field) or '') ~= expected then return 'changed' end
redis.call('HSETNX', registry, 'format', format)
if record == '' then redis.call('HDEL', registry, field) else redis.call('HSET', registry, field, record) end
return 'swapped'
