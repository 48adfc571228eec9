#!lua flags=allow-oom
-- Add an event to the audit log. It runs at maxmemory, where an operator must still be able to act.
-- KEYS     the stream
-- ARGV[1]  the type    ARGV[2]  the payload
-- Returns  its ID

return redis.call('XADD', KEYS[1], '*', 'type', ARGV[1], 'data', ARGV[2])
