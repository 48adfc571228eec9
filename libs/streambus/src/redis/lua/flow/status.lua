#!lua flags=no-writes
-- Say why a group is throttled: an open breaker, a back-off or a rate limit.
-- KEYS     flow
-- ARGV[1]  1 if it has a breaker    ARGV[2]  1 if some tenant's events stand in line
-- Returns  { state, reason, since }, and for a breaker the next probe's time and 1 if no probe has failed lately; or nil
--#include lib/now
local flow, now = KEYS[1], nowMs()
local breaker = cjson.decode(ARGV[1] == '1' and redis.call('HGET', flow, 'breaker') or '{}')
if breaker.since then
  local isUntried = breaker.failedAt and breaker.probeMs and now > breaker.failedAt + 2 * breaker.probeMs + 2000
  return { 'open', breaker.error, breaker.since, breaker.probeAt, isUntried and 1 or 0 }
end
for _, kind in ipairs({ { 'backing-off', 'backOff' }, { 'limited', 'limited' } }) do
  local ends, reason, since = unpack(redis.call('HMGET', flow, kind[2] .. 'Until', kind[2] .. 'Reason', kind[2] .. 'Since'))
  if ends and (tonumber(ends) > now or (kind[1] == 'limited' and ARGV[2] == '1')) then return { kind[1], reason, tonumber(since) } end
end
