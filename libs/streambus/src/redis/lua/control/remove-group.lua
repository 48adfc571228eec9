#!lua flags=allow-oom
-- Remove a group from one stream, with all that it has recorded.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, dryRun }
-- Returns  'removed' | 'in-use' (a consumer's lease is running; nothing written)
--#include consuming/lib/group
--#include consuming/lib/info

for _, record in ipairs(redis.call('HVALS', K.consumers)) do
  if tonumber(string.match(record, '%d+$')) > now then return 'in-use' end
end
if request.dryRun then return 'removed' end
if groupInfo() then redis.call('XGROUP', 'DESTROY', K.stream, group) end
redis.call('UNLINK', unpack(KEYS, 2, #KEYS - 2))
return 'removed'
