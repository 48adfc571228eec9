#!lua flags=allow-oom
-- Record that a pod cannot use the archive, and keep the time at which the outage was first seen.
-- KEYS     the note
-- ARGV[1]  the error    ARGV[2]  how long to keep the note, in ms
-- Returns  nothing
--#include lib/now

redis.call('HSETNX', KEYS[1], 'since', digits(nowMs()))
redis.call('HSET', KEYS[1], 'error', ARGV[1])
redis.call('PEXPIRE', KEYS[1], ARGV[2])
