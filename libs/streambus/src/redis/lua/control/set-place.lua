#!lua flags=allow-oom
-- Put a group at a place. What it had not finished is dropped, and its consumers are fenced. Its ledger and counters stay.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON: a GroupPlace (redis/control/replies.ts), and { group, passed?: entries up to there, whilePaused?, dryRun? }
-- Returns  'set' | 'not-paused' | 'running' (a live consumer holds an entry); with the last two nothing is written
--#include consuming/lib/gates
if request.whilePaused then
  if redis.call('HEXISTS', K.state, 'paused') == 0 then return 'not-paused' end
  for _, name in ipairs(redis.call('HKEYS', K.batches)) do
    local record = redis.call('HGET', K.consumers, string.match(name, '^%S+'))
    if record and tonumber(string.match(record, '%d+$')) > now then return 'running' end
  end
end
if request.dryRun then return 'set' end

redis.call('UNLINK', K.consumers, K.gates, K.batches, K.waiting, K.waitingGates, K.due, K.suspects, K.stuck, K.notes,
  K.dead, K.deadLetters, K.deadByKey, K.held, K.cancelled, K.handedBack, K.lent, K.frames)
if groupInfo() then redis.call('XGROUP', 'DESTROY', K.stream, group) end
redis.call('XGROUP', 'CREATE', K.stream, group, request.cursor, 'MKSTREAM')
redis.call('HDEL', K.state, 'strays', 'passed')
redis.call('HSET', K.state, 'cursor', request.cursor)
if request.passed then redis.call('HSET', K.state, 'passed', digits(request.passed)) end
if request.paused then redis.call('HSET', K.state, 'paused', 1) end

for eventType, record in pairs(request.types or {}) do redis.call('HSET', K.types, eventType, record) end
-- From here on it gets every listed type, so no backfill may give those events too.
for eventType, record in pairs(toTable(redis.call('HGETALL', K.types))) do
  local flags, since = string.match(record, '^(%a*) (.+)$')
  if idBefore(request.cursor, since) then redis.call('HSET', K.types, eventType, flags .. ' ' .. request.cursor) end
end
for _, dead in ipairs(request.dead or {}) do bury(dead.id, dead.letter, dead.holds) end
addWaiting(request.unfinished or {})
for _, entry in ipairs(request.unfinished or {}) do dueIfFree(entry[2]) end
counts, shouldWake = {}, true
commit()
return 'set'
