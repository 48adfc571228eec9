#!lua flags=allow-oom
-- Take, keep or give up a lease.
-- KEYS     the lease
-- ARGV[1]  the caller    ARGV[2]  its length in ms, or 0 to give it up
-- Returns  1 if the caller has it, else 0
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
if ARGV[2] == '0' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) end
return 1
