#!lua flags=allow-oom
-- Remove a record of completed work from a group's ledger. The mark of a running entry stays.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, field }
-- Returns  1, or 0 if there was none
--#include consuming/lib/group

if not tonumber(redis.call('HGET', K.ledger, request.field)) then return 0 end
redis.call('HDEL', K.ledger, request.field)
changed('l', request.field)
commit()
return 1
