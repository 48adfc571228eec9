--#include lib/ids

-- By group, the last ID that it has read. A script reads them once, however many groups it asks about.
local cursors
local function cursorsOf(stream)
  if cursors then return cursors end
  cursors = {}
  for _, row in ipairs(redis.call('EXISTS', stream) == 1 and redis.call('XINFO', 'GROUPS', stream) or {}) do
    for i = 1, #row, 2 do
      if row[i] == 'last-delivered-id' then cursors[row[2]] = row[i + 1] end
    end
  end
  return cursors
end

-- The oldest ID that a group still needs: unread, pending, waiting or dead. It may err on the early side.
--   keys  { state, waitingGates, dead }, as GroupKeys.need lists them
-- On an `archived` stream the group needs only its pending entries.
-- Gives the ID and the reason, or nil if the group has left no trace on this stream.
local function groupNeed(stream, group, keys, archived)
  local oldest, reason
  local function need(id, why)
    if id and (not oldest or idBefore(id, oldest)) then oldest, reason = id, why end
  end

  local cursor = cursorsOf(stream)[group]
  local pending = cursor and redis.call('XPENDING', stream, group, '-', '+', 1)[1]
  need(pending and pending[1], 'pending')
  -- A destroyed group comes back at its stored cursor.
  cursor = cursor or redis.call('HGET', keys[1], 'cursor')
  if archived then return oldest, reason end
  need(cursor and nextId(cursor), 'unread')
  local waitingSince = redis.call('ZRANGE', keys[2], 0, 0, 'WITHSCORES')[2]
  need(waitingSince and string.format('%.0f-0', waitingSince), 'waiting')
  local dead = redis.call('ZRANGE', keys[3], 0, 0)[1]
  need(dead and fromSortable(dead), 'dead')
  return oldest, reason
end
