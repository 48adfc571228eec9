#!lua flags=allow-oom
-- Take the reports of a rate limit's permits, and give out new ones. Each is scored by when its run started, or may at the
-- latest, so that the caller's own setting says when it leaves the window.
-- KEYS     flow, the permits of the group or of one key
-- ARGV[1]  JSON: a PermitRequest (core/consuming/flow/ports.ts), and { caller, name, max, perMs, permitMs, reason }
-- Returns  { how many permits, named `name` and their number from 1; ms until it is worth asking again }
--#include lib/now
--#include lib/chunks

-- How late the caller that has waited longest may be before others are served.
local TURN_MS = 100
-- Callers that wait ask again this soon, so one that has gone soon loses its turn, whatever its limit was.
local ASK_AGAIN_MS = 1000
local flow, permits, request, now = KEYS[1], KEYS[2], cjson.decode(ARGV[1]), nowMs()

local function place(names, startsAt)
  local scored = {}
  for i, name in ipairs(names) do scored[2 * i - 1], scored[2 * i] = digits(startsAt), name end
  callEach('ZADD', permits, scored)
end

-- These are from before Redis's clock went back.
place(redis.call('ZRANGEBYSCORE', permits, '(' .. digits(now + request.permitMs), '+inf'), now)
-- One more, since `now` is rounded down.
place(request.used, now + 1)
callEach('ZREM', permits, request.unused)
redis.call('ZREMRANGEBYSCORE', permits, '-inf', digits(now - request.perMs))

local first, since, expiry = string.match(redis.call('HGET', flow, 'first') or '', '^(%S+) (%d+) (%d+)$')
local queued = request.waitedMs and first and first ~= request.caller and tonumber(expiry) > now
  and expiry - now <= ASK_AGAIN_MS + TURN_MS and tonumber(since) <= now - request.waitedMs
local granted = queued and 0 or math.max(0, math.min(request.want, request.max - redis.call('ZCARD', permits)))
local names = {}
for i = 1, granted do names[i] = request.name .. i end
place(names, now + request.permitMs)
redis.call('PEXPIRE', permits, digits(request.permitMs + request.perMs))
if granted > 0 and first then redis.call('HDEL', flow, 'first') end
if granted == request.want then return { granted, 0 } end

-- A permit that is not reported yet will leave sooner than its score says.
local full = redis.call('ZCARD', permits) >= request.max
local waitMs = full and math.min(redis.call('ZRANGE', permits, 0, 0, 'WITHSCORES')[2] + request.perMs - now, request.perMs) or 5
if request.waitedMs then waitMs = math.min(waitMs, ASK_AGAIN_MS) end
if request.waitedMs and granted == 0 and not queued then
  redis.call('HSET', flow, 'first', request.caller .. ' ' .. digits(now - request.waitedMs) .. ' ' .. digits(now + waitMs + TURN_MS))
end
local limitedUntil = tonumber(redis.call('HGET', flow, 'limitedUntil')) or 0
if limitedUntil < now then redis.call('HSET', flow, 'limitedSince', digits(now)) end
redis.call('HSET', flow, 'limitedReason', request.reason, 'limitedUntil', digits(now + request.permitMs + math.max(waitMs, math.min(limitedUntil - now - request.permitMs, request.perMs))))
return { granted, math.ceil(waitMs) }
