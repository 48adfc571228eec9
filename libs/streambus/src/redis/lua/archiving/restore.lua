#!lua flags=allow-oom
-- Make a stream continue from its archive's last ID, with its history left in the archive. Groups are restored later.
-- KEYS     stream, index, meta
-- ARGV[1]  JSON { archive: an ArchivedStream, mark: as the comparison gave it, groups: their names, keepsTail: the entries
--                 after the archive's end stay }
-- Returns  'restored' | 'moved' (nothing written)
--#include archiving/lib/committed
--#include archiving/lib/restored
local stream, meta, request = KEYS[1], KEYS[3], cjson.decode(ARGV[1])
local archive, own, info = request.archive, readArchive(meta), streamInfo(stream)
if restoreMark(own, own and own.decides and isIntact(own, info)) ~= request.mark then return 'moved' end

local added = archive.trimmed + archive.events
local hasTail = request.keepsTail and redis.call('XRANGE', stream, '(' .. archive.through, '+', 'COUNT', 1)[1]
if hasTail then
  redis.call('XTRIM', stream, 'MINID', nextId(archive.through))
  redis.call('XSETID', stream, info['last-generated-id'], 'ENTRIESADDED', digits(added + redis.call('XLEN', stream)))
  for _, group in ipairs(request.groups) do redis.call('XGROUP', 'DESTROY', stream, group) end
else
  redis.call('UNLINK', stream)
  redis.call('XADD', stream, 'MAXLEN', 0, '0-1', 'none', '')
  redis.call('XSETID', stream, archive.through, 'ENTRIESADDED', digits(added))
end
redis.call('UNLINK', KEYS[2])
redis.call('HDEL', meta, 'added', 'trimmed', 'trimmedThrough', 'committedAdded', 'archiveFault', 'deletedBefore', 'archivedFirst')
redis.call('HSET', meta, 'archivedThrough', archive.through, 'archivedEvents', digits(archive.events), 'archiveIdentity', archive.identity,
  'archiveStart', digits(archive.trimmed) .. ' ' .. archive.trimmedThrough)
if added > 0 then redis.call('HSET', meta, 'trimmed', digits(added), 'trimmedThrough', archive.through) end
if archive.first then redis.call('HSET', meta, 'archivedFirst', archive.first) end
if not archive.copiedAfter then redis.call('HSET', meta, 'committedAdded', digits(added)) end
return 'restored'
