#!lua flags=allow-oom
-- Say that a process of this version is alive, and take, keep or give up the lease of its writer.
-- KEYS     leases, open jobs, cancels
-- ARGV[1]  'hold' | 'seize' (even from a live writer) | 'leave' | 'report' (the lease stays as it is)
-- ARGV[2]  the lease's name    ARGV[3]  writer    ARGV[4]  version    ARGV[5]  its length in ms
-- ARGV[6]  the writer's report, or ''
-- Returns  { 'taken' | 'kept', now, open jobs, IDs of jobs to cancel } | { 'outside', now, a stalled writer's report | nil }
--#include projecting/lib/leases
local leases, wish, lease, caller, report = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[6]
local now = nowMs()
local writer, running = writerOf(leases, lease)
redis.call('HSET', leases, 'seen ' .. ARGV[4], digits(now))
if writer == caller and report ~= '' then redis.call('HSET', leases, 'report ' .. lease, report) end

if wish == 'leave' and writer == caller then redis.call('HDEL', leases, 'lease ' .. lease) end
if wish == 'leave' or wish == 'report' then return { 'outside', now } end
if wish == 'hold' and running and writer ~= caller then
  local last = redis.call('HGET', leases, 'report ' .. lease) or ''
  return { 'outside', now, string.find(last, '"stall":', 1, true) and last or false }
end
redis.call('HSET', leases, 'lease ' .. lease, caller .. ' ' .. digits(now + ARGV[5]))
return { writer == caller and 'kept' or 'taken', now, redis.call('HVALS', KEYS[2]), redis.call('SMEMBERS', KEYS[3]) }
