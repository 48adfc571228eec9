#!lua flags=allow-oom
-- Open a migrated namespace to the processes of its format.
-- KEYS     registry
-- ARGV[1]  the format to which the caller has migrated it
-- Returns  nothing
if redis.call('HGET', KEYS[1], 'format') == ARGV[1] then redis.call('HDEL', KEYS[1], 'migratingFrom') end
