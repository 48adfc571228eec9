#!lua flags=allow-oom
-- Compare a stream with its archive. If they agree, record how far the archive is, and allow appends and trims.
-- KEYS     stream, meta
-- ARGV[1]  JSON { server, archive: an ArchiveExtent, before: archivedThrough as it was before the archive was asked }
-- Returns  { 'verified' } | { 'moved' } (another server or state; nothing written)
--          | { 'redis-behind' } | { 'archive-behind', the last ID trimmed }
--#include lib/now
--#include lib/archive
--#include archiving/lib/server

-- Trimming stops soon after the archive has last been seen, in case that is replaced by an older backup.
local TRIM_FOR_MS = 5000
local stream, meta = KEYS[1], KEYS[2]
local request, recorded = cjson.decode(ARGV[1]), readArchive(meta)
local archive = request.archive
if not recorded or serverId() ~= request.server then return { 'moved' } end

local function hasHad(id)
  local trimmed, trimmedThrough = unpack(redis.call('HMGET', meta, 'trimmed', 'trimmedThrough'))
  if not idBefore(trimmedThrough or '0-0', id) or redis.call('XRANGE', stream, id, id)[1] then return true end
  if redis.call('EXISTS', stream) == 0 then return false end
  -- Another program may have deleted or trimmed it.
  local reply, info = redis.call('XINFO', 'STREAM', stream), {}
  for i = 1, #reply, 2 do info[reply[i]] = reply[i + 1] end
  local removed = info['entries-added'] - info.length > (tonumber(trimmed) or 0)
  return removed and not idBefore(info['last-generated-id'], id) and not idBefore(recorded.through, id)
end

if not hasHad(archive.through) then
  redis.call('HDEL', meta, 'verifiedOn', 'trimUntil')
  redis.call('HSET', meta, 'behind', archive.through)
  return { 'redis-behind' }
end
if idBefore(archive.through, recorded.through) and recorded.through ~= request.before then return { 'moved' } end
if recorded.onlyThrough and idBefore(archive.through, recorded.onlyThrough) then
  redis.call('HDEL', meta, 'trimUntil')
  return { 'archive-behind', recorded.onlyThrough }
end
redis.call('HDEL', meta, 'behind')
redis.call('HSET', meta, 'verifiedOn', request.server, 'trimUntil', digits(nowMs() + TRIM_FOR_MS),
  'archivedThrough', archive.through, 'archivedEvents', digits(archive.events))
if archive.first then redis.call('HSET', meta, 'archivedFirst', archive.first) end
return { 'verified' }
