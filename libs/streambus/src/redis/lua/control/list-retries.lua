#!lua flags=no-writes
-- Look through a part of the due gates, earliest first, for those whose next entry has failed before.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, offset (from the end if negative), limit }
-- Returns  { how many gates it looked at, { { id, when it is due, attempts, error, when it first failed }, … } }
--#include consuming/lib/gates
local due, rows = redis.call('ZRANGE', K.due, request.offset, request.offset + request.limit - 1, 'WITHSCORES'), {}
for i = 1, #due, 2 do
  local member = waitingBehind(due[i], 1)[1]
  local id = member and readMember(member, due[i])
  local note = id and readNote(id)
  if note and note.attempts > 0 then
    rows[#rows + 1] = { id, tonumber(due[i + 1]), note.attempts, not note.reclaimed and note.error or 'Its process fell silent', note.since or now }
  end
end
return { #due / 2, rows }
