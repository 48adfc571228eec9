#!lua flags=allow-oom
-- Move a running group back to `cursor`, so that it reads every later entry again. Its consumers are fenced. Entries
-- that an operator has skipped or cancelled do not run again.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, cursor, passed?: entries up to there }
-- Returns  'set' | 'unfinished' (that would drop an earlier entry, or the group is gone; nothing written)
--#include consuming/lib/reset
--#include consuming/lib/unfinished
local need = oldestUnfinished()
if not need or not idBefore(request.cursor, need) then return 'unfinished' end
local cancelled = redis.call('SMEMBERS', K.cancelled)
for _, member in ipairs(redis.call('ZRANGE', K.dropped, 0, -1)) do
  local id = string.match(member, '%S+$')
  if idBefore(request.cursor, id) then cancelled[#cancelled + 1] = id end
end
dropUnfinished()
callEach('SADD', K.cancelled, cancelled)
placeAt(request.cursor, request.passed)
changedWhole()
commit()
return 'set'
