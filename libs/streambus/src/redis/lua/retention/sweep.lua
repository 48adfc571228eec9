#!lua flags=allow-oom
-- Remove the expired records from the next part of a hash. A record begins with a time; any other is left alone.
-- KEYS[1]  the records    KEYS[2]  the hash that holds the sweep's place, which all processes share
-- ARGV[1]  the field of that place    ARGV[2]  how long a record lasts after its time, in ms
-- ARGV[3]  how long to rest after a part with few expired records, in ms
-- Returns  'more' | 'done' (the sweep rests)
--#include lib/now
--#include lib/chunks

local PART = 1000
local WORTHWHILE_SHARE = 0.2

local records, places, placeField = KEYS[1], KEYS[2], ARGV[1]
local ttlMs, restMs, now = tonumber(ARGV[2]), tonumber(ARGV[3]), nowMs()
if redis.call('EXISTS', records) == 0 then return 'done' end

local cursor, restingSince = string.match(redis.call('HGET', places, placeField) or '0 0', '^(%d+) (%d+)$')
-- The absolute value, so that a clock which was set back does not prolong the rest.
if math.abs(now - restingSince) < restMs then return 'done' end

local part = redis.call('HSCAN', records, cursor, 'COUNT', PART)
local found, expired = part[2], {}
for i = 1, #found, 2 do
  local time = string.match(found[i + 1], '^%d+')
  if time and time + ttlMs <= now then expired[#expired + 1] = found[i] end
end
callEach('HDEL', records, expired)

-- HSCAN returns a small hash in one call, so it needs no second pass.
local whole = cursor == '0' and part[1] == '0'
local more = not whole and #expired >= WORTHWHILE_SHARE * #found / 2
redis.call('HSET', places, placeField, part[1] .. ' ' .. (more and '0' or digits(now)))
return more and 'more' or 'done'
