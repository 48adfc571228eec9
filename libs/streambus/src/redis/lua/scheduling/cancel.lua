#!lua flags=allow-oom
-- Remove a waiting or refused schedule, and free its `unique` token.
-- KEYS     schedule, refused schedule, scheduled events, once, this call's mark, names, meta
-- ARGV[1]  the schedule's ID    ARGV[2]  how long to keep the mark, in ms
-- Returns  'cancelled' (also for a resend of the call that did it) | 'gone' | 'archive-decides' (nothing written)
--#include lib/ids
--#include scheduling/lib/names

local schedule, refusedSchedule, records, once, mark = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local id, member = ARGV[1], sortable(ARGV[1])
if redis.call('EXISTS', mark) == 1 then return 'cancelled' end
if redis.call('HEXISTS', KEYS[7], 'committedAdded') == 1 then return 'archive-decides' end
local waiting, refused = redis.call('ZSCORE', schedule, member), redis.call('ZSCORE', refusedSchedule, member)
if not waiting and not refused then return 'gone' end

local _, record = pcall(cjson.decode, redis.call('HGET', records, member) or '')
local token = type(record) == 'table' and record[7]
-- Once the token has expired, a later schedule may hold it.
if token and string.match(redis.call('HGET', once, token) or '', '^%d+ (%S+)') == id then redis.call('HDEL', once, token) end
redis.call('ZREM', waiting and schedule or refusedSchedule, member)
redis.call('HDEL', records, member)
freeName(KEYS[6], record, member)
redis.call('SET', mark, '', 'PX', ARGV[2])
return 'cancelled'
