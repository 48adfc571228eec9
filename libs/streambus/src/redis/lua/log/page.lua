#!lua flags=no-writes
-- Read what a stream holds and has lost, and a page of it that is bounded in entries and bytes.
-- KEYS     stream, meta
-- ARGV     none, or: the position to read after, the last ID, most entries, most bytes
-- Returns  { JSON { extent: an Extent (core/log/extent.ts), ids, ended }, bodies }
--          It gives no entries if the first would have to come from the archive, and only { uncommitted } if other
--          programs' entries must be set aside first. An archived stream that Redis has lost has no `archive` in its extent.
--#include lib/bodies
--#include lib/loading
--#include archiving/lib/committed

local MAX_STEP = 32

local stream, after, to, count, bytes = KEYS[1], ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local meta = redis.call('HMGET', KEYS[2], 'trimmed', 'trimmedThrough')
local info = streamInfo(stream)
local extent = {
  length = info.length, added = everAdded(info, KEYS[2]), last = info['last-generated-id'],
  -- archiving/lib/committed writes 0-1 to mean that nothing was deleted.
  deleted = info['max-deleted-entry-id'] == '0-1' and '0-0' or info['max-deleted-entry-id'],
  first = info['first-entry'] and info['first-entry'][1] or nil, newest = info['last-entry'] and info['last-entry'][1] or nil,
  trimmed = tonumber(meta[1]) or 0, trimmedThrough = meta[2] or '0-0',
}

local archive = readArchive(KEYS[2])
if archive and archive.decides then
  if not isIntact(archive, info) then archive = nil
  elseif extent.last ~= archive.through then return { '{"uncommitted":true}', {} } end
end
if archive then
  local events, first = unpack(redis.call('HMGET', KEYS[2], 'archivedEvents', 'archivedFirst'))
  extent.archive = {
    events = tonumber(events) or 0, first = first or nil, through = archive.through,
    trimmed = archive.trimmed, trimmedThrough = archive.trimmedThrough, decides = archive.decides or nil,
  }
end

local ids, read, step, ended = {}, 0, 1, not after or after == extent.last or after == to
ended = ended or (archive and archive.onlyThrough and idBefore(after, archive.onlyThrough)) or false
while not ended and read < count and bytes > 0 do
  local asked = math.min(step, count - read)
  local entries = redis.call('XRANGE', stream, '(' .. after, to, 'COUNT', asked)
  local sizes, _, taken = nil, nil, 0
  sizes, _, step = measure(entries, step, MAX_STEP)
  while taken < #entries and bytes > 0 do
    taken, read = taken + 1, read + 1
    after, bytes = entries[taken][1], bytes - sizes[taken]
    ids[read] = after
    addBody(entries[taken][2])
  end
  ended = (taken == #entries and taken < asked) or after == extent.last or after == to
end
return { cjson.encode({ extent = extent, ids = ids[1] and ids or nil, ended = ended }), bodies }
