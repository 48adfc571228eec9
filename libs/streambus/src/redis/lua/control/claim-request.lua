#!lua flags=allow-oom
-- Claim a dashboard's request, or record its answer. It runs at maxmemory, where an operator must still be able to act.
-- KEYS     the request's record
-- ARGV[1]  how long to keep it, in ms    ARGV[2]  the answer, or '' to claim it
-- Returns  to a claim: nil if it is the first, else the answer, or '' while there is none

if ARGV[2] == '' then return redis.call('SET', KEYS[1], '', 'PX', ARGV[1], 'NX', 'GET') end
redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[1])
