#!lua flags=allow-oom
-- Pause or resume a group on one stream, and tell its idle consumers.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, paused: boolean }
-- Returns  nothing
--#include consuming/lib/group

if request.paused then redis.call('HSETNX', K.state, 'paused', digits(now)) else redis.call('HDEL', K.state, 'paused') end
shouldWake = true
commit()
