#!lua flags=allow-oom
-- Make an entry unread again, with all later ones, if its reader will not offer it. Admitted entries are left alone.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, consumer, id, reader, quiet?: wake nobody }
--#include consuming/lib/alone
--#include consuming/lib/put-back

local id, cursor = request.id, redis.call('HGET', K.state, 'cursor')
if not cursor or ownerOf(id) ~= request.reader then return end
if not idBefore(cursor, id) then
  if request.reader ~= request.consumer then return end
  for _, entry in ipairs(runningEntries()) do
    if entry[1] == id then return end
  end
  -- The caller has read it a second time, so somebody has moved the group back with XGROUP SETID.
  beAlone(false, redis.call('HGET', K.state, 'alone'))
  redis.call('HSET', K.state, 'cursor', previousId(id))
end
putBack(id)
shouldWake = not request.quiet
commit()
