#!lua flags=allow-oom
-- Record an open job's progress or its end, for the writer or for a caller that has seen its latest state.
-- KEYS     leases, open jobs, cancels, ended jobs, history
-- ARGV[1]  job ID    ARGV[2]  the job as JSON    ARGV[3]  'open' | 'ended'    ARGV[4]  lease
-- ARGV[5]  the caller as writer, or ''    ARGV[6]  the job as read, or ''
-- Returns  'updated' | 'refused' (nothing written)
--#include projecting/lib/leases
local KEPT_JOBS = 100

local open, ended, history, id, job = KEYS[2], KEYS[4], KEYS[5], ARGV[1], ARGV[2]
local current = redis.call('HGET', open, id)
if not current or (current ~= ARGV[6] and writerOf(KEYS[1], ARGV[4]) ~= ARGV[5]) then return 'refused' end
if ARGV[3] == 'open' then
  redis.call('HSET', open, id, job)
  return 'updated'
end
redis.call('HDEL', open, id)
redis.call('SREM', KEYS[3], id)
redis.call('HSET', ended, id, job)
if redis.call('LPUSH', history, id) > KEPT_JOBS then redis.call('HDEL', ended, redis.call('RPOP', history)) end
return 'updated'
