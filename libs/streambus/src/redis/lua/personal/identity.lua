#!lua flags=allow-oom
-- Read the key store's ID, which is the offered one if it is new, and its erasure mark.
-- KEYS[1]  the keys    ARGV[1]  the offered ID
-- Returns  { ID, mark } | 'moved'
if redis.call('HEXISTS', KEYS[1], 'movedTo') == 1 then return 'moved' end
redis.call('HSETNX', KEYS[1], 'id', ARGV[1])
return redis.call('HMGET', KEYS[1], 'id', 'erasures')
