#!lua flags=allow-oom
-- Close the key store in favour of another, and delete fields that the other now has.
-- KEYS[1]  the keys    ARGV[1]  the other store's ID    ARGV[2..]  the fields
-- Returns  the ID of the store that it is closed for (if that is a third one, nothing is written)
-- If the store was still open, as after a failover, the fields may have changed since they were copied, so keep them.
if redis.call('HSETNX', KEYS[1], 'movedTo', ARGV[1]) == 1 then return ARGV[1] end
local movedTo = redis.call('HGET', KEYS[1], 'movedTo')
if movedTo == ARGV[1] then
  for at = 2, #ARGV do redis.call('HDEL', KEYS[1], ARGV[at]) end
end
return movedTo
