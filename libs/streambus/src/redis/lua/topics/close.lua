#!lua
-- Turn every publisher away from a stream, unless it has ever had an event or has one scheduled.
-- KEYS     stream, meta, schedule
-- Returns  'closed' | 'holds-events' (nothing written)
if redis.call('EXISTS', KEYS[3]) == 1 then return 'holds-events' end
if redis.call('EXISTS', KEYS[1]) == 1 then
  local info = redis.call('XINFO', 'STREAM', KEYS[1])
  for i = 1, #info, 2 do
    if info[i] == 'entries-added' and info[i + 1] > 0 then return 'holds-events' end
  end
end
-- Every publisher expects at least 1 partition, so 0 turns them all away.
redis.call('HSET', KEYS[2], 'partitions', 0)
return 'closed'
