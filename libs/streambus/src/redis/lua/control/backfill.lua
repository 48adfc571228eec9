#!lua
-- One step of a backfill: queue entries that the group passed before it handled their type, and record the progress.
-- After the last step, the type's record says that the group has had that type since `from`.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, type, since: the type's as the caller saw it, progress: likewise, or '', from, through, ids,
--                 keys: for each ID its key if the group keeps order, or else '', ledgered }
-- Returns  how many entries it queued, or -1 if another backfill has come between; nothing written
--#include control/lib/place
--#include consuming/lib/due

local field = 'backfill ' .. request.type
local flags, since = string.match(redis.call('HGET', K.types, request.type) or '', '^(%a*) (.+)$')
if since ~= request.since or (redis.call('HGET', K.state, field) or '') ~= request.progress then return -1 end

local ids, archived = {}, {}
for i, id in ipairs(request.ids) do
  local open = ownerOf(id) or redis.call('HEXISTS', K.deadLetters, id) == 1
  if not open and isArchived(id) then
    archived[#archived + 1] = { id, waitingGate(gateOf(request.keys[i]), id), request.ledgered and UNKNOWN_FIELD or '' }
  elseif not open then
    ids[#ids + 1] = id
  end
end
local queued = #ids > 0 and #claim(STRAYS, ids, 'FORCE') or 0
if queued > 0 then redis.call('HSET', K.state, 'strays', 1) end
for _, id in ipairs(ids) do changed('s', id) end
addWaiting(archived)
for _, entry in ipairs(archived) do dueIfFree(entry[2]) end
queued = queued + #archived
local lateThrough = redis.call('HGET', K.state, 'lateThrough')
if queued > 0 and idBefore(lateThrough or '0-0', request.through) then redis.call('HSET', K.state, 'lateThrough', request.through) end

if request.through == since then
  redis.call('HSET', K.types, request.type, flags .. ' ' .. (request.from == '0-0' and '0-0' or previousId(request.from)))
  redis.call('HDEL', K.state, field)
else
  redis.call('HSET', K.state, field, request.from .. ' ' .. request.through)
end
count('received', queued)
shouldWake = queued > 0
commit()
return queued
