#!lua flags=no-writes
-- Read one schedule's event.
-- KEYS[1]  scheduled events    ARGV[1]  the schedule's ID
-- Returns  its record | nil
--#include lib/ids
return redis.call('HGET', KEYS[1], sortable(ARGV[1]))
