#!lua flags=allow-oom
-- List a topic's claims on keys, after making, renewing or ending one.
-- KEYS[1]  the claims: a name gives '<when it was made, in µs> <its end, in ms> <its keys as JSON>'
-- ARGV     none, or: a name, how many ms it is to last (0 ends it), its keys as JSON
-- Returns  { { name, keys as JSON }, … }, oldest first
--#include lib/now

-- No claim lasts longer than this, so a later end time means that the clock has been set back.
local LONGEST_MS = 30000
local claims, now = KEYS[1], nowMs()

if ARGV[1] then
  local time = redis.call('TIME')
  local since = string.match(redis.call('HGET', claims, ARGV[1]) or '', '^%d+') or digits(time[1] * 1000000 + time[2])
  redis.call('HSET', claims, ARGV[1], since .. ' ' .. digits(now + ARGV[2]) .. ' ' .. ARGV[3])
  redis.call('PEXPIRE', claims, LONGEST_MS)
end

local all, live = redis.call('HGETALL', claims), {}
for i = 1, #all, 2 do
  local since, ends, keys = string.match(all[i + 1], '^(%d+) (%d+) (.*)$')
  local leftMs = ends - now
  if leftMs > 0 and leftMs <= LONGEST_MS then
    live[#live + 1] = { all[i], keys, since = tonumber(since) }
  else
    redis.call('HDEL', claims, all[i])
  end
end
table.sort(live, function(a, b) return a.since < b.since or (a.since == b.since and a[1] < b[1]) end)
return live
