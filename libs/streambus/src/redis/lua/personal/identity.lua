#!lua flags=allow-oom
-- Read the key store's ID, which is the offered one if it is new, and how many erasures it has had.
-- KEYS[1]  the keys    ARGV[1]  the offered ID
redis.call('HSETNX', KEYS[1], 'id', ARGV[1])
return redis.call('HMGET', KEYS[1], 'id', 'erasures')
