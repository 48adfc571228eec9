--#include consuming/lib/gates
--#include consuming/lib/info

-- Drops all that a group has not finished, and its consumers, who are thereby fenced.
local function dropUnfinished()
  redis.call('UNLINK', K.consumers, K.gates, K.batches, K.waiting, K.waitingGates, K.due, K.suspects, K.stuck, K.notes,
    K.dead, K.deadLetters, K.deadByKey, K.held, K.cancelled, K.handedBack, K.lent, K.frames, K.lines)
  if groupInfo() then redis.call('XGROUP', 'DESTROY', K.stream, group) end
  redis.call('HDEL', K.state, 'strays', 'passed')
end

-- Creates the group at `cursor`. `passed` is how many entries the stream had received up to that ID, if known.
local function placeAt(cursor, passed)
  redis.call('XGROUP', 'CREATE', K.stream, group, cursor, 'MKSTREAM', 'ENTRIESREAD', passed and digits(passed) or -1)
  redis.call('HSET', K.state, 'cursor', cursor)
  if passed and archive and archive.onlyThrough and idBefore(cursor, archive.onlyThrough) then
    redis.call('HSET', K.state, 'passed', digits(passed))
  end
  -- After `cursor` the group reads every listed type itself, so a backfill must not deliver those events too.
  for eventType, record in pairs(toTable(redis.call('HGETALL', K.types))) do
    local flags, since = string.match(record, '^(%a*) (.+)$')
    if idBefore(cursor, since) then redis.call('HSET', K.types, eventType, flags .. ' ' .. cursor) end
  end
  shouldWake = true
end
