--#include consuming/lib/info
--#include consuming/lib/unadmitted

local EVERYTHING = 1000000

-- Makes a read but unadmitted entry unread again, along with all later ones. A later offer of them is refused.
local function putBack(from)
  local cursor, ids = redis.call('HGET', K.state, 'cursor'), {}
  local after = isBehindRedis(cursor) and cursor or previousId(from)
  for i, row in ipairs(redis.call('XPENDING', K.stream, group, '(' .. after, '+', EVERYTHING)) do ids[i] = row[1] end
  acknowledge(ids)
  local read = not isBehindRedis(cursor) and groupInfo()['entries-read']
  redis.call('XGROUP', 'SETID', K.stream, group, after, 'ENTRIESREAD', read and read >= #ids and digits(read - #ids) or -1)
  shouldWake = true
end

-- Puts back all unadmitted entries if one of them has been idle for `idleMs`. An optional reader narrows that test.
local function putBackIf(idleMs, ...)
  local cursor = redis.call('HGET', K.state, 'cursor')
  local first = cursor and firstUnadmitted(cursor)
  if first and redis.call('XPENDING', K.stream, group, 'IDLE', idleMs, '(' .. cursor, '+', 1, ...)[1] then putBack(first.id) end
end
