#!lua flags=allow-oom
-- Settle what a consumer has done, and fetch its next batch. An entry leaves the pending list only in a script that also
-- records it as done, waiting or dead.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON: an ExchangeRequest (exchange.ts)
-- Returns  { status, batch, bodies }, the first two as JSON. The status's outcome is one of
--            'exchanged'
--            'repeated'  this request was applied before; the batch is that one's, without its bodies
--            'fenced'    the consumer was evicted, or Redis has lost one of its requests; nothing written
--            'no-group'  the group or its list of types is gone; nothing written
--#include consuming/lib/evict
--#include consuming/lib/settle
--#include consuming/lib/fetch

local consumer, sequence = request.consumer, request.sequence
local batchName = consumer .. ' ' .. digits(sequence)

if not groupExists() or redis.call('EXISTS', K.types) == 0 then return { '{"outcome":"no-group"}' } end

local lastSequence = tonumber(string.match(redis.call('HGET', K.consumers, consumer) or '0', '^%d+'))
if sequence ~= lastSequence and sequence ~= lastSequence + 1 then return { '{"outcome":"fenced"}' } end
redis.call('HSET', K.consumers, consumer, digits(sequence) .. ' ' .. digits(now + request.leaseMs))
if sequence == lastSequence then return { '{"outcome":"repeated"}', redis.call('HGET', K.batches, batchName) } end

if request.replaces then evict(request.replaces, false) end
if request.settlement then settle(consumer, request.settlement) end
if request.leave then evict(consumer, false) end

local paused, strays, cursor, succeeded, heldUntil, wakeId =
  unpack(redis.call('HMGET', K.state, 'paused', 'strays', 'cursor', 'succeeded', 'heldUntil', 'wakeId'))
local status = {
  outcome = 'exchanged', cursor = cursor or '0-0', succeeded = tonumber(succeeded) or 0,
  paused = paused and true or nil, committedThrough = archive and archive.decides and archive.through or nil,
  heldMs = heldUntil and heldUntil - now > 0 and heldUntil - now or nil,
}
local waited = room > 0 and not status.paused and not status.heldMs and fetch(status, strays)
local batchJson = storeBatch(batchName, request.noAck and waited or delivered)

if redis.call('EXISTS', K.waitingGates, K.due, K.suspects, K.stuck, K.cancelled) > 0 then
  local firstDue = redis.call('ZRANGE', K.due, 0, 0, 'WITHSCORES')[2]
  status.anyWaiting, status.dueInMs = true, firstDue and math.max(firstDue - now, 0) or nil
  status.suspects = redis.call('EXISTS', K.suspects) == 1
  status.stuck = redis.call('EXISTS', K.stuck) == 1
  status.cancelled = redis.call('EXISTS', K.cancelled) == 1 and redis.call('SMEMBERS', K.cancelled) or nil
end
shouldWake = shouldWake and (status.dueInMs or status.suspects or status.stuck)
status.wakeId = commit() or wakeId or '0-0'
status.archivedThrough = isBehindRedis(status.cursor) and archive.onlyThrough or nil
status.consumers, status.counts, status.notices = redis.call('HLEN', K.consumers), counts, notices[1] and notices or nil
status.wholeOffer = offered and offered[1] == 1 and offered[2] == offerLength and delivered == offerLength or nil
return { cjson.encode(status), not status.wholeOffer and batchJson, bodies }
