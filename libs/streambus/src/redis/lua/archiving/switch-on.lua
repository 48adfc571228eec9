#!lua flags=allow-oom
-- Make a stream an archived one, unless it is.
-- KEYS     meta
-- Returns  { the server's ID, how many entries retention had removed by then, the last of them, how far it is archived }
--#include lib/archive
--#include archiving/lib/server
local meta = KEYS[1]
if not readArchive(meta) then
  local trimmed, trimmedThrough = unpack(redis.call('HMGET', meta, 'trimmed', 'trimmedThrough'))
  trimmedThrough = trimmedThrough or '0-0'
  redis.call('HSET', meta, 'archivedThrough', trimmedThrough, 'archiveStart', (trimmed or '0') .. ' ' .. trimmedThrough)
end
local archive = readArchive(meta)
return { serverId(), archive.trimmed, archive.trimmedThrough, archive.through }
