#!lua flags=allow-oom
-- Move a paused group. What it had not finished is dropped, and its consumers are fenced. Its ledger and counters stay.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, cursor, passed?: entries up to there, dryRun? }
-- Returns  'set' | 'not-paused' | 'running' (a live consumer holds an entry); with the last two nothing is written
--#include consuming/lib/reset
if redis.call('HEXISTS', K.state, 'paused') == 0 then return 'not-paused' end
for _, name in ipairs(redis.call('HKEYS', K.batches)) do
  local record = redis.call('HGET', K.consumers, string.match(name, '^%S+'))
  if record and tonumber(string.match(record, '%d+$')) > now then return 'running' end
end
if request.dryRun then return 'set' end
dropUnfinished()
placeAt(request.cursor, request.passed)
if redis.call('HEXISTS', K.state, 'routed') == 1 then redis.call('HSET', K.state, 'routed', request.cursor) end
changedWhole()
commit()
return 'set'
