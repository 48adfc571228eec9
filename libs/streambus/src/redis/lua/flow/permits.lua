#!lua flags=allow-oom
-- Record which permits of a rate limit were used or returned, and grant new ones. A permit's score is when its run
-- started (until reported: the latest that it may start), so the caller's own `perMs` decides when it expires.
-- KEYS     flow, for each request the permits of the group or of one tenant, and with `share` for each that tenant's claims
-- ARGV[1]  JSON { caller, name, max, perMs, permitMs, reason, share?: TopicShare, requests: [PermitRequest] }
--          (core/consuming/flow/ports.ts)
-- Returns  JSON: for each request, how many permits and the ms until it is worth asking again. Permits are named `name` and
--          their number, from 1 through all requests.
--#include lib/now
--#include lib/chunks
--#include flow/lib/claims

-- How late the caller that has waited longest may be before others are served.
local TURN_MS = 100
-- Waiting callers ask again within this time, so a caller that has gone away soon loses its turn.
local ASK_AGAIN_MS = 1000
-- With fewer permits than this, expired ones need not be removed, which saves most requests two commands.
local FEW = 32
local flow, call, now = KEYS[1], cjson.decode(ARGV[1]), nowMs()
-- Add 1 ms, since `now` is rounded down.
local startedAt, latestAt, expiry = digits(now + 1), digits(now + call.permitMs), digits(call.permitMs + call.perMs)
local given, longestWaitMs = 0, nil

local function place(permits, names, startsAt)
  local scored = {}
  for i = 1, #names do scored[2 * i - 1], scored[2 * i] = startsAt, names[i] end
  callEach('ZADD', permits, scored)
end

local function countFree(permits, want)
  local count = redis.call('ZCARD', permits)
  if count < FEW and count + want <= call.max then return call.max - count end
  -- Permits scored after `latestAt` date from before Redis's clock stepped back.
  place(permits, redis.call('ZRANGEBYSCORE', permits, '(' .. latestAt, '+inf'), digits(now))
  return call.max - count + redis.call('ZREMRANGEBYSCORE', permits, '-inf', digits(now - call.perMs))
end

local function isOthersTurn(waitedMs)
  local first, since, ends = string.match(redis.call('HGET', flow, 'first') or '', '^(%S+) (%d+) (%d+)$')
  return first and first ~= call.caller and tonumber(ends) > now and ends - now <= ASK_AGAIN_MS + TURN_MS and tonumber(since) <= now - waitedMs
end

local function serve(permits, claims, request)
  local want, waitedMs = request.want, request.waitedMs
  if request.used[1] and redis.call('PEXPIRE', permits, expiry) == 1 then place(permits, request.used, startedAt) end
  callEach('ZREM', permits, request.unused)
  if want == 0 then return 0, 0 end

  local free, queued, names = countFree(permits, want), waitedMs and isOthersTurn(waitedMs), {}
  local allowed, noteClaim = want, function() end
  if claims then allowed, noteClaim = openClaim(claims, call.share, call.perMs, now) end
  local granted = queued and 0 or math.max(0, math.min(want, free, allowed))
  for i = 1, granted do names[i] = call.name .. digits(given + i) end
  given = given + granted
  place(permits, names, latestAt)
  redis.call('PEXPIRE', permits, expiry)
  if granted > 0 and waitedMs then redis.call('HDEL', flow, 'first') end
  if granted == want then
    noteClaim(granted)
    return granted, 0
  end

  -- A permit that is not reported yet will leave sooner than its score says.
  local waitMs = granted >= free and math.min(redis.call('ZRANGE', permits, 0, 0, 'WITHSCORES')[2] + call.perMs - now, call.perMs)
    or claims and YIELD_MS or 5
  noteClaim(granted, waitMs)
  if waitedMs then waitMs = math.min(waitMs, ASK_AGAIN_MS) end
  if waitedMs and granted == 0 and not queued then
    redis.call('HSET', flow, 'first', call.caller .. ' ' .. digits(now - waitedMs) .. ' ' .. digits(now + waitMs + TURN_MS))
  end
  longestWaitMs = math.max(longestWaitMs or 0, waitMs)
  return granted, math.ceil(waitMs)
end

local replies = {}
for i, request in ipairs(call.requests) do replies[2 * i - 1], replies[2 * i] = serve(KEYS[i + 1], KEYS[#call.requests + i + 1], request) end
if longestWaitMs then
  local limitedUntil = tonumber(redis.call('HGET', flow, 'limitedUntil')) or 0
  if limitedUntil < now then redis.call('HSET', flow, 'limitedSince', digits(now)) end
  local forMs = call.permitMs + math.max(longestWaitMs, math.min(limitedUntil - now - call.permitMs, call.perMs))
  redis.call('HSET', flow, 'limitedReason', call.reason, 'limitedUntil', digits(now + forMs))
end
return cjson.encode(replies)
