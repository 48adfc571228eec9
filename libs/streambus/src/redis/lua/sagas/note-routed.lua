#!lua flags=allow-oom
-- Note how far a saga has copied one of its streams, unless another process has come further or the group is gone.
-- KEYS[1]  the group's state    ARGV[1]  the ID
--#include lib/ids

local routed = redis.call('HGET', KEYS[1], 'routed')
if routed and idBefore(routed, ARGV[1]) then redis.call('HSET', KEYS[1], 'routed', ARGV[1]) end
