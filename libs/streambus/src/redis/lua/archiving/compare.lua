#!lua flags=allow-oom
-- Compare a stream with its archive, and record the result in the stream's meta if they agree.
-- KEYS     stream, meta, inbox, then the keys of its schedules and open instances
-- ARGV[1]  JSON { archive?: an ArchivedStream, before: { through?, trimmedThrough?, identity? } as the meta had them before the
--                 archive was asked, adopt?: take this archive even if it is another }
-- Returns  JSON: a Comparison (redis/archiving/comparison.ts)
--#include archiving/lib/committed
--#include archiving/lib/restored
--#include archiving/lib/server

-- Trimming is allowed only this long after the last contact with the archive, which may go back to an older backup.
local TRIM_FOR_MS = 5000
local stream, meta, inbox = KEYS[1], KEYS[2], KEYS[3]
local request, own, info = cjson.decode(ARGV[1]), readArchive(meta), streamInfo(stream)
local archive, before = request.archive, request.before
local trimmed, trimmedThrough, identity = unpack(redis.call('HMGET', meta, 'trimmed', 'trimmedThrough', 'archiveIdentity'))
trimmed, trimmedThrough = tonumber(trimmed) or 0, trimmedThrough or '0-0'

local function reply(outcome)
  local intact = own and own.decides and isIntact(own, info)
  return cjson.encode({
    outcome = outcome, mark = restoreMark(own, intact), through = own and own.through, decides = own and own.decides,
    start = own and { trimmed = own.trimmed, trimmedThrough = own.trimmedThrough },
    trimmed = trimmed, trimmedThrough = trimmedThrough, newest = info['last-entry'] and info['last-entry'][1] or nil,
    inbox = redis.call('XLEN', inbox),
  })
end

local function hasHad(id)
  if not idBefore(trimmedThrough, id) or redis.call('XRANGE', stream, id, id)[1] then return true end
  -- Another program may have deleted or trimmed it.
  local removed = info['entries-added'] - info.length > trimmed
  return own ~= nil and removed and not idBefore(info['last-generated-id'], id) and not idBefore(own.through, id)
end

if not own then
  if archive and not (archive.copiedAfter and hasHad(archive.through)) then return reply('redis-behind') end
  local start = archive or { trimmed = trimmed, trimmedThrough = trimmedThrough }
  redis.call('HSET', meta, 'archivedThrough', start.trimmedThrough, 'archiveStart', digits(start.trimmed) .. ' ' .. start.trimmedThrough)
  own = readArchive(meta)
end
if identity and identity ~= (archive and archive.identity) and not request.adopt then
  return reply(identity == before.identity and 'other-archive' or 'moved')
end
if not archive then return reply('no-archive') end
if identity ~= archive.identity then redis.call('HSET', meta, 'archiveIdentity', archive.identity) end

local lacksKnown = before.through and idBefore(archive.through, before.through)
if lacksKnown then
  redis.call('HDEL', meta, 'trimUntil')
  if idBefore(archive.through, before.trimmedThrough or '0-0') then return reply('gap') end
  if not hasHad(archive.through) then return reply('diverged') end
  if not archive.copiedAfter then return reply('archive-behind') end
end

if own.decides then
  if not isIntact(own, info) then return reply('redis-behind') end
  if not setAside(stream, meta, inbox, own) then return reply('moved') end
  if idBefore(own.through, archive.through) then return reply('lagging') end
  if not hasHad(archive.through) then return reply('diverged') end
  if archive.copiedAfter then return reply('uncopied') end
  redis.call('UNLINK', unpack(KEYS, 4))
elseif not archive.copiedAfter or not hasHad(archive.through) then
  redis.call('HDEL', meta, 'verifiedOn', 'trimUntil')
  return reply('redis-behind')
elseif not idBefore(archive.through, own.through) or own.through == before.through then
  own.through = archive.through
end

if own.through == archive.through then
  redis.call('HSET', meta, 'archivedThrough', archive.through, 'archivedEvents', digits(archive.events))
  if archive.first then redis.call('HSET', meta, 'archivedFirst', archive.first) end
end
redis.call('HDEL', meta, 'archiveFault')
redis.call('HSET', meta, 'verifiedOn', serverId(), 'trimUntil', digits(nowMs() + TRIM_FOR_MS),
  'archivedCounts', table.concat({ digits(archive.scheduled), digits(archive.refused), digits(archive.open) }, ' '))
local newest = info['last-entry'] and info['last-entry'][1]
return reply(not own.decides and newest and idBefore(archive.through, newest) and 'uncopied' or 'agreed')
