#!lua flags=allow-oom
-- Note that a process runs, if the namespace has its format. Forget the processes whose lease has ended.
-- KEYS     registry, processes
-- ARGV[1]  the process    ARGV[2]  its format    ARGV[3]  its lease in ms
-- Returns  the registry's { format, migratingFrom }, and if the process was noted, { its lease before, its lease now }
--#include lib/now
local processes, now = KEYS[2], nowMs()
local stored = redis.call('HMGET', KEYS[1], 'format', 'migratingFrom')
if stored[1] ~= ARGV[2] or stored[2] then return stored end
local before, lease = redis.call('HGET', processes, ARGV[1]), ARGV[2] .. ' ' .. digits(now + ARGV[3])
redis.call('HSET', processes, ARGV[1], lease)
if not before then
  local noted = redis.call('HGETALL', processes)
  for i = 1, #noted, 2 do
    if tonumber(string.match(noted[i + 1], '%d+$')) <= now then redis.call('HDEL', processes, noted[i]) end
  end
end
return { stored[1], stored[2], before, lease }
