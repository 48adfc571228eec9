#!lua flags=allow-oom
-- Settle what a consumer has done, give it waiting entries whose turn has come, and admit the new ones that it has read.
-- An admitted entry leaves the pending list only in a script that also records it as done, waiting or dead.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON: an ExchangeRequest (exchange.ts), without the lists that follow, which are parsed only where needed
-- ARGV[2]  to [5]  JSON lists of the offered entries' IDs, gates, ledger fields and types, with '' for none
-- ARGV[6]  JSON list of the gates that the settlement opens
-- Returns  { status, batch }, as JSON. The status's outcome is one of
--            'exchanged'
--            'repeated'  this request was applied before, and the batch is that one's
--            'fenced'    the consumer was evicted, or Redis has lost one of its requests; nothing written
--            'no-group'  the group, its cursor or its list of types is gone, or it is older than `revision`; nothing written
--#include consuming/lib/alone
--#include consuming/lib/settle
--#include consuming/lib/fetch-waiting
--#include consuming/lib/admit

local consumer, sequence, settlement, offer = request.consumer, request.sequence, request.settlement, request.offer
local batchName = consumer .. ' ' .. digits(sequence)
local cursor, paused, strays, succeeded, heldUntil, wakeId, wasAlone =
  unpack(redis.call('HMGET', K.state, 'cursor', 'paused', 'strays', 'succeeded', 'heldUntil', 'wakeId', 'alone'))
local hasGoneBack = request.revision and countOf(redis.call('HGET', K.saving, 'saved')) < countOf(request.revision)
if not cursor or hasGoneBack or not groupExists() or redis.call('EXISTS', K.types) == 0 then return { '{"outcome":"no-group"}' } end

local lastSequence = tonumber(string.match(redis.call('HGET', K.consumers, consumer) or '0', '^%d+'))
if sequence ~= lastSequence and sequence ~= lastSequence + 1 then return { '{"outcome":"fenced"}' } end
redis.call('HSET', K.consumers, consumer, digits(sequence) .. ' ' .. digits(now + request.leaseMs))
if sequence == lastSequence then return { '{"outcome":"repeated"}', redis.call('HGET', K.batches, batchName) } end

local status = {
  outcome = 'exchanged', cursor = cursor, succeeded = tonumber(succeeded) or 0, consumers = redis.call('HLEN', K.consumers),
  paused = paused and true or nil, strays = strays and true or nil,
  heldMs = heldUntil and heldUntil - now > 0 and heldUntil - now or nil,
  committedThrough = archive and archive.decides and archive.through or nil, hasForeign = archive and archive.hasForeign,
}
local isAlone = status.consumers == 1 and not request.mayRepeat and not (settlement and settlement.returned[1])
  and redis.call('EXISTS', K.waitingGates, K.held) == 0
beAlone(isAlone, wasAlone)
if settlement then settle(consumer, settlement, isAlone and {} or cjson.decode(ARGV[6])) end

-- Strays are older than every other entry, so the others wait until the strays have been moved into `waiting`.
local gives = not paused and not status.heldMs
status.more = gives and request.want > 0 and (not strays or request.despiteStrays) and fetchWaiting(cursor) or nil
status.waited = delivered
if gives and not strays and offer and isNext(offer, cursor) then
  admit(offer, status, isAlone)
  if offer.after then passInArchive(cursor, status) end
end
local batchJson = storeBatch(batchName, request.noAck and status.waited or delivered, status.wholeOffer)

if redis.call('EXISTS', K.waitingGates, K.due, K.suspects, K.stuck, K.cancelled) > 0 then
  local firstDue = redis.call('ZRANGE', K.due, 0, 0, 'WITHSCORES')[2]
  status.anyWaiting, status.dueInMs = true, firstDue and math.max(firstDue - now, 0) or nil
  status.suspects = redis.call('EXISTS', K.suspects) == 1
  status.stuck = redis.call('EXISTS', K.stuck) == 1
  status.cancelled = redis.call('EXISTS', K.cancelled) == 1 and redis.call('SMEMBERS', K.cancelled) or nil
end
shouldWake = shouldWake and (status.dueInMs or status.suspects or status.stuck)
status.wakeId = commit() or wakeId or '0-0'
status.unadmitted, status.archivedThrough = firstUnadmitted(status.cursor), isBehindRedis(status.cursor) and archive.onlyThrough or nil
status.counts, status.notices = counts, notices[1] and notices or nil
return { cjson.encode(status), not status.wholeOffer and batchJson }
