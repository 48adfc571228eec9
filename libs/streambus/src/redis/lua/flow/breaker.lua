#!lua flags=allow-oom
-- Record a run's outcome, or ask for the next probe, and return the circuit breaker's state.
-- KEYS     flow, the events that have failed: each scored by how many rows of failures a success had ended by then
-- ARGV[1]  JSON: a BreakerRequest (core/consuming/flow/ports.ts), and { failures, probeMs }
-- Returns  JSON: a BreakerState
--#include lib/now

-- The key of the last probe may probe again only if no other key has asked within this time.
local OTHER_KEY_MS = 300
local MOST_FAILED, FAILED_KEPT_MS = 10000, 86400000
local flow, failed, request, now = KEYS[1], KEYS[2], cjson.decode(ARGV[1]), nowMs()
local stored = redis.call('HGET', flow, 'breaker')
local state, granted = stored and cjson.decode(stored) or {}, nil
local key = request.key and redis.sha1hex(request.key)

-- The setting may have been shortened, or Redis's clock may have gone back.
local isHastened = state.since and request.probeMs and state.probeAt > now + request.probeMs
if isHastened then state.probeAt = now + request.probeMs end
if request.action == 'close' or (request.succeeded and not state.since) then
  state = {}
  if request.succeeded then redis.call('HINCRBY', flow, 'recoveries', 1) end
end

-- If an event fails both before and after another event succeeds, the fault is its own and is no sign of an outage.
local function failsAgain()
  local recoveries, earlier = tonumber(redis.call('HGET', flow, 'recoveries')) or 0, tonumber(redis.call('ZSCORE', failed, request.event))
  redis.call('ZADD', failed, recoveries, request.event)
  redis.call('ZREMRANGEBYRANK', failed, 0, -MOST_FAILED - 1)
  redis.call('PEXPIRE', failed, FAILED_KEPT_MS)
  return earlier and earlier < recoveries
end

local isOwn
if request.action == 'fail' and failsAgain() and not state.since then
  isOwn = true
elseif request.action == 'fail' then
  state.error, state.failedAt, state.probeMs = request.error, now, request.probeMs
  if not state.since then
    state.streak, state.widespread = (state.streak or 0) + 1, state.widespread or (state.key and state.key ~= key) or nil
    state.key = key
    granted = state.widespread and state.streak >= request.failures or nil
    if granted then state.since, state.probeAt, state.probes = now, now + request.probeMs, 0 end
  end
elseif request.action == 'return' and state.since then
  state.key, state.probeAt = nil, now
elseif request.action == 'probe' and state.since and now >= state.probeAt + (state.key == key and OTHER_KEY_MS or 0) then
  state.key, state.probeAt, state.probes, granted = key, now + request.probeMs, state.probes + 1, true
end

if not next(state) then
  if stored then redis.call('HDEL', flow, 'breaker') end
elseif request.action ~= 'look' or isHastened then
  redis.call('HSET', flow, 'breaker', cjson.encode(state))
end
local open = state.since and { error = state.error, probeInMs = math.max(0, state.probeAt - now), probes = state.probes }
return cjson.encode({ open = open, streak = state.streak or 0, widespread = not isOwn and state.widespread or nil, granted = granted })
