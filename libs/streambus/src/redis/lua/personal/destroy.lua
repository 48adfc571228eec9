#!lua flags=allow-oom
-- Destroy a subject's key, and leave its record without the secret.
-- KEYS[1]  the keys    ARGV[1]  the subject
-- Returns  1 | 0 (it had none)
local id = redis.call('HGET', KEYS[1], 'subject ' .. ARGV[1])
if not id then return 0 end
redis.call('HSET', KEYS[1], 'key ' .. id, ' ' .. ARGV[1])
redis.call('HDEL', KEYS[1], 'subject ' .. ARGV[1])
redis.call('HINCRBY', KEYS[1], 'erasures', 1)
return 1
