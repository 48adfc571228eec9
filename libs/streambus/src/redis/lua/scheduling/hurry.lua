#!lua flags=allow-oom
-- Make up to 1,000 schedules with the given due time due now, and announce them.
-- KEYS     schedule
-- ARGV[1]  the due time    ARGV[2]  the channel    ARGV[3]  the stream, as announcements name it
-- Returns  how many
local MAX_SCHEDULES = 1000

local members = redis.call('ZRANGE', KEYS[1], ARGV[1], ARGV[1], 'BYSCORE', 'LIMIT', 0, MAX_SCHEDULES)
for _, member in ipairs(members) do redis.call('ZADD', KEYS[1], 0, member) end
if #members > 0 then redis.pcall('PUBLISH', ARGV[2], ARGV[3]) end
return #members
