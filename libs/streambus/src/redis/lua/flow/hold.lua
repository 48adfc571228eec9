#!lua flags=allow-oom
-- Stop deliveries to a group on one stream for a while, and tell its idle consumers.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, ms }
--#include consuming/lib/group
if now + request.ms <= (tonumber(redis.call('HGET', K.state, 'heldUntil')) or 0) then return end
redis.call('HSET', K.state, 'heldUntil', digits(now + request.ms))
shouldWake = true
commit()
