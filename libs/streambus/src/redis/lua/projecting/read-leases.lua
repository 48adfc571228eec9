#!lua flags=no-writes
-- Read a projection's leases and reports, and the time to judge them by.
-- KEYS[1]  leases
-- Returns  { now, { field, value, … } }
--#include lib/now
return { nowMs(), redis.call('HGETALL', KEYS[1]) }
