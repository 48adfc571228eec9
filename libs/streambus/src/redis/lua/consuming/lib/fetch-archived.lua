--#include consuming/lib/fetch-new

-- Like `fetchNew`, for a group whose next entries only the archive has. The caller offers them: { after, through, ids },
-- with a hint for each. They are delivered without their bodies.
local function fetchArchived(cursor)
  local offer, entries = request.offer, {}
  if not offer or idBefore(cursor, offer.after) or not idBefore(cursor, offer.through) then return false end
  for _, id in ipairs(offer.ids) do
    if idBefore(cursor, id) then entries[#entries + 1] = { id, {} } end
  end
  classify = classify or classifier()
  local admitted = admit(entries)
  local reached = admitted == #entries and offer.through or entries[admitted] and entries[admitted][1] or cursor
  local passed = tonumber(redis.call('HGET', K.state, 'passed')) or (cursor == '0-0' and archive.trimmed) or groupInfo()['entries-read']
  local read = reached == archive.onlyThrough and redis.call('HGET', K.meta, 'trimmed')
  if passed and not read then redis.call('HSET', K.state, 'passed', digits(passed + admitted)) else redis.call('HDEL', K.state, 'passed') end
  redis.call('XGROUP', 'SETID', K.stream, group, reached, 'ENTRIESREAD', read or -1)
  return not stuckAt, reached
end
