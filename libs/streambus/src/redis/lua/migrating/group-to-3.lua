#!lua flags=allow-oom
-- Give a group's keys and fields on one stream their names of format 3.
-- KEYS     blocked, waiting gates, batches, state
-- Returns  nothing
if redis.call('EXISTS', KEYS[1]) == 1 then
  -- Both exist if Redis was put back to an old file under running pods.
  redis.call('ZUNIONSTORE', KEYS[2], 2, KEYS[1], KEYS[2], 'AGGREGATE', 'MIN')
  redis.call('UNLINK', KEYS[1])
end

redis.call('HDEL', KEYS[4], 'readsArchive')

local batches = redis.call('HGETALL', KEYS[3])
for i = 1, #batches, 2 do
  local json, found = string.gsub(batches[i + 1], '([{,])"solo":', '%1"suspect":')
  if found > 0 then redis.call('HSET', KEYS[3], batches[i], json) end
end
