#!lua flags=no-writes
-- Read what a stream holds and has lost, and a page of it that is bounded in entries and bytes.
-- KEYS     stream, meta
-- ARGV     none, or: the position to read after, the last ID, most entries, most bytes
-- Returns  { JSON { extent: an Extent (core/log/extent.ts), ids, ended }, bodies }
--          It gives no entries if the first would have to come from the archive.
--#include lib/bodies
--#include lib/loading
--#include lib/archive

local MAX_STEP = 32

local stream, after, to, count, bytes = KEYS[1], ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local meta = redis.call('HMGET', KEYS[2], 'trimmed', 'trimmedThrough')
local extent = {
  length = 0, added = 0, last = '0-0', deleted = '0-0', trimmed = tonumber(meta[1]) or 0, trimmedThrough = meta[2] or '0-0',
}
if redis.call('EXISTS', stream) == 1 then
  local reply, info = redis.call('XINFO', 'STREAM', stream), {}
  for i = 1, #reply, 2 do info[reply[i]] = reply[i + 1] end
  extent.length, extent.added = info['length'], info['entries-added']
  extent.last, extent.deleted = info['last-generated-id'], info['max-deleted-entry-id']
  extent.first = info['first-entry'] and info['first-entry'][1] or nil
  extent.newest = info['last-entry'] and info['last-entry'][1] or nil
end

local archive = readArchive(KEYS[2])
if archive then
  local events, first = unpack(redis.call('HMGET', KEYS[2], 'archivedEvents', 'archivedFirst'))
  extent.archive = {
    events = tonumber(events) or 0, first = first or nil, through = archive.through,
    trimmed = archive.trimmed, trimmedThrough = archive.trimmedThrough,
  }
end

local ids, read, step, ended = {}, 0, 2, not after or after == extent.last or after == to
ended = ended or (archive and archive.onlyThrough and idBefore(after, archive.onlyThrough)) or false
while not ended and read < count and bytes > 0 do
  local asked = math.min(step, count - read)
  local entries = redis.call('XRANGE', stream, '(' .. after, to, 'COUNT', asked)
  for i = 1, #entries do
    after = entries[i][1]
    ids[read + i] = after
    addBody(entries[i][2])
  end
  local _, size
  _, size, step = measure(entries, step, MAX_STEP)
  read, bytes = read + #entries, bytes - size
  ended = #entries < asked or after == extent.last or after == to
end
return { cjson.encode({ extent = extent, ids = ids[1] and ids or nil, ended = ended }), bodies }
