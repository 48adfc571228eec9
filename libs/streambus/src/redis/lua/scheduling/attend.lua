#!lua flags=allow-oom
-- Record that a process publishes recurring events, and any downtime before its start in which no process did.
-- KEYS     the processes, by the end of their lease; the downtimes, as JSON [[from, to], ...]
-- ARGV     the process; for how many ms it has been running; its lease in ms, which is 0 when it stops
-- Returns  the time, and the downtimes, earliest first
local KEPT = 20
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local began = now - ARGV[2]
local stored = redis.call('GET', KEYS[2]) or '[]'

local downtimes = {}
for _, downtime in ipairs(cjson.decode(stored)) do
  -- Another process may have recorded a downtime while this one was running, for example during a Redis outage.
  if downtime[1] < began then downtimes[#downtimes + 1] = { downtime[1], math.min(downtime[2], began) } end
end
local coveredUntil = tonumber(redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2] or 0)
if coveredUntil < began then downtimes[#downtimes + 1] = { coveredUntil, began } end
-- Merge the two oldest downtimes, so that a long one is not forgotten after many restarts.
if #downtimes > KEPT then
  downtimes[2][1] = downtimes[1][1]
  table.remove(downtimes, 1)
end

local json = #downtimes > 0 and cjson.encode(downtimes) or '[]'
if json ~= stored then redis.call('SET', KEYS[2], json) end
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
redis.call('ZADD', KEYS[1], now + ARGV[3], ARGV[1])
return { now, downtimes }
