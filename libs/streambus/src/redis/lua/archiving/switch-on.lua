#!lua flags=allow-oom
-- Make a stream an archived one, unless it is. Its index moves to another key and a string takes the old one, so that a
-- script of a release that knows no archive fails before it can restart a key's versions or trim.
-- KEYS     index, recent index, meta
-- Returns  { the server's ID, how many entries retention had removed by then, the last of them, how far it is archived }
--#include lib/archive
--#include archiving/lib/server
local index, recentIndex, meta = KEYS[1], KEYS[2], KEYS[3]
if not readArchive(meta) then
  local trimmed, trimmedThrough = unpack(redis.call('HMGET', meta, 'trimmed', 'trimmedThrough'))
  trimmedThrough = trimmedThrough or '0-0'
  if redis.call('TYPE', index).ok == 'hash' then redis.call('RENAME', index, recentIndex) end
  redis.call('SET', index, 'archived')
  redis.call('HSET', meta, 'archivedThrough', trimmedThrough, 'archiveStart', (trimmed or '0') .. ' ' .. trimmedThrough)
end
local archive = readArchive(meta)
return { serverId(), archive.trimmed, archive.trimmedThrough, archive.through }
