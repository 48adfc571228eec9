#!lua flags=allow-oom
-- Raise the namespace's format and mark it as being migrated, unless a process of an older format has a lease.
-- KEYS     registry, processes
-- ARGV[1]  the new format
-- Returns  the names of such processes (nothing written), or an empty list
--#include lib/now
local registry, format, now, older = KEYS[1], tonumber(ARGV[1]), nowMs(), {}
local noted = redis.call('HGETALL', KEYS[2])
for i = 1, #noted, 2 do
  local own, leaseEnd = string.match(noted[i + 1], '^(%d+) (%d+)$')
  if tonumber(own) < format and tonumber(leaseEnd) > now then older[#older + 1] = noted[i] end
end
local stored = redis.call('HGET', registry, 'format')
if #older > 0 or (tonumber(stored) or 0) >= format then return older end
if stored then redis.call('HSETNX', registry, 'migratingFrom', stored) end
redis.call('HSET', registry, 'format', ARGV[1])
return older
