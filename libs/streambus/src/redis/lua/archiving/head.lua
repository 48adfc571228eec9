#!lua
-- Say whether Redis could take a commit's copy. The script has no flags, so a full Redis or a replica refuses it.
-- KEYS     meta
-- ARGV[1]  the topic's partitions, as the caller knows them
-- Returns  { 'ready' | 'unready' (compare it with the archive first) | 'repartitioned', the time, its count of archived events }
--#include lib/now
local decided, fault, partitions, events = unpack(redis.call('HMGET', KEYS[1], 'committedAdded', 'archiveFault', 'partitions', 'archivedEvents'))
local outcome = partitions and partitions ~= ARGV[1] and 'repartitioned' or decided and not fault and 'ready' or 'unready'
return { outcome, nowMs(), tonumber(events) or 0 }
