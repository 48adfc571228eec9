#!lua flags=allow-oom
-- Destroy a subject's key, and leave its record without the secret. The erasure mark changes even if it has no key.
-- KEYS[1]  the keys    ARGV[1]  the subject    ARGV[2]  the new erasure mark
-- Returns  'destroyed' | 'none' (it had no key) | 'moved' (nothing written)
if redis.call('HEXISTS', KEYS[1], 'movedTo') == 1 then return 'moved' end
redis.call('HSET', KEYS[1], 'erasures', ARGV[2])
local id = redis.call('HGET', KEYS[1], 'subject ' .. ARGV[1])
if not id then return 'none' end
redis.call('HSET', KEYS[1], 'key ' .. id, ' ' .. ARGV[1])
redis.call('HDEL', KEYS[1], 'subject ' .. ARGV[1])
return 'destroyed'
