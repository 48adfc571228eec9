#!lua flags=allow-oom
-- Close a stream to direct appends: from now on the archive decides which events it takes. Safe to repeat.
-- KEYS     stream, index, meta
-- Returns  { the last ID that Redis has decided on, how many of its entries have no version } | nil (it has no archive)
--#include archiving/lib/committed
--#include lib/unindexed
local stream, meta = KEYS[1], KEYS[3]
local archive, info = readArchive(meta), streamInfo(stream)
if not archive then return nil end
local newest = not archive.decides and info['last-entry'] and info['last-entry'][1]
if newest and idBefore(archive.through, newest) then archive.through = newest end
if not archive.decides then
  redis.call('HSET', meta, 'archivedThrough', archive.through, 'committedAdded', digits(info['entries-added']))
  -- Stop trimming: the archive may not have the newest entries yet.
  redis.call('HDEL', meta, 'trimUntil')
end
return { archive.through, (countUnindexed(stream, KEYS[2], meta)) }
