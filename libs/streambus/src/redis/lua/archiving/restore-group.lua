#!lua flags=allow-oom
-- Restore the next rows of a group that is behind its save in the archive. The last call restores its position; until
-- then the group does not exist on its stream. Progress is stored with the rows, so any process can continue.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, stored: the revision, cursor, ledgered, after: the name that the rows follow, through, rows: [[name, value]],
--                 place?: with the last rows, a GroupPlace (redis/archiving/group-restore.ts), passed?: entries up to the cursor }
-- Returns  { 'restored' | 'whole' (it is not behind) | 'stream-behind' } | { 'more', the name to go on after }
--#include archiving/lib/revision
--#include archiving/lib/rows
--#include archiving/lib/committed
--#include consuming/lib/reset

if compareRevision(request.stored) ~= 'redis-behind' then return { 'whole' } end
local last = archive and (archive.decides and archive.through or streamInfo(K.stream)['last-generated-id'])
if not last or idBefore(last, request.cursor) then return { 'stream-behind' } end

local restoring, through = unpack(redis.call('HMGET', K.saving, 'restoring', 'restoredThrough'))
if restoring ~= request.stored then
  dropUnfinished()
  redis.call('UNLINK', K.state, K.types, K.unannounced, K.dropped, K.unsaved, K.saving)
  redis.call('HSET', K.saving, 'restoring', request.stored, 'restoredThrough', '')
  through = ''
end
if through ~= request.after then return { 'more', through } end
for _, row in ipairs(request.rows) do writeRow[string.sub(row[1], 1, 1)](string.sub(row[1], 2), row[2], request.cursor) end
local place = request.place
if not place then
  redis.call('HSET', K.saving, 'restoredThrough', request.through)
  return { 'more', request.through }
end

for field, value in pairs(place.state) do redis.call('HSET', K.state, field, value) end
for eventType, record in pairs(place.types) do redis.call('HSET', K.types, eventType, record) end
for _, entry in ipairs(place.running or {}) do
  if not idBefore(request.cursor, entry[1]) then requeue(unpack(entry)) end
end
callEach('SADD', K.cancelled, place.cancelled or {})
placeAt(request.cursor, request.passed)
redis.call('UNLINK', K.saving)
redis.call('HSET', K.saving, 'saved', request.stored)
counts, unsaved = {}, {}
commit()
-- Entries that were running are now waiting, so they have new rows that must be saved.
changedWhole()
return { 'restored' }
