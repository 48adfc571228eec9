#!lua flags=allow-oom
-- Make a stream that is behind its archive go on from the archive's end, with all its history there.
-- KEYS     stream, index, meta
-- ARGV[1]  JSON: an ArchiveExtent
-- Returns  'restored' | 'not-behind' (nothing written)
--#include lib/now
local stream, meta, archive = KEYS[1], KEYS[3], cjson.decode(ARGV[1])
if redis.call('HEXISTS', meta, 'behind') == 0 then return 'not-behind' end
local added = digits(archive.trimmed + archive.events)
-- Any ID that the stream accepts: this makes it if it is missing, and empties it.
redis.call('XADD', stream, 'MAXLEN', 0, '*', 'none', '')
redis.call('XSETID', stream, archive.through, 'ENTRIESADDED', added, 'MAXDELETEDID', '0-0')
redis.call('UNLINK', KEYS[2])
redis.call('HSET', meta, 'trimmed', added, 'trimmedThrough', archive.through, 'archivedThrough', archive.through,
  'archiveStart', digits(archive.trimmed) .. ' ' .. archive.trimmedThrough)
return 'restored'
