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
--#include consuming/lib/fetch-waiting
--#include consuming/lib/fetch-archived

local consumer, sequence = request.consumer, request.sequence
local batchName = consumer .. ' ' .. digits(sequence)

local probe = redis.pcall('XPENDING', K.stream, group, '0-1', '0-1', 1)
if probe.err and not string.find(probe.err, 'NOGROUP') then return probe end
if probe.err or redis.call('EXISTS', K.types) == 0 then return { '{"outcome":"no-group"}' } end

local lastSequence = tonumber(string.match(redis.call('HGET', K.consumers, consumer) or '0', '^%d+'))
if sequence ~= lastSequence and sequence ~= lastSequence + 1 then return { '{"outcome":"fenced"}' } end
redis.call('HSET', K.consumers, consumer, digits(sequence) .. ' ' .. digits(now + request.leaseMs))
if sequence == lastSequence then return { '{"outcome":"repeated"}', redis.call('HGET', K.batches, batchName) } end

if request.replaces then evict(request.replaces, false) end
if request.settlement then settle(consumer, request.settlement) end
if request.leave then evict(consumer, false) end

local paused, strays, cursor, succeeded, heldUntil =
  unpack(redis.call('HMGET', K.state, 'paused', 'strays', 'cursor', 'succeeded', 'heldUntil'))
-- What a stream that is behind its archive still has may have been handled already.
paused = paused or (archive and archive.behind)
cursor = cursor or '0-0'
local function isBehindRedis() return archive and archive.onlyThrough and idBefore(cursor, archive.onlyThrough) end
local status = { outcome = 'exchanged', paused = paused and true or nil, succeeded = tonumber(succeeded) or 0 }
status.heldMs = heldUntil and heldUntil - now > 0 and heldUntil - now or nil
local tracked = 0
if room > 0 and not paused and not status.heldMs then
  strays = strays and adoptStrays()
  local more, shared = fetchWaiting(cursor)
  tracked = delivered
  if room > 0 and not strays then
    local moreNew, readThrough = (isBehindRedis() and fetchArchived or fetchNew)(cursor)
    more, status.newWaits = more or moreNew, moreNew and delivered > tracked
    if readThrough then
      cursor = readThrough
      redis.call('HSET', K.state, 'cursor', cursor)
    end
  else
    more = not stuckAt
  end
  if shared and not status.newWaits then
    takeDue()
    more = more or room == 0
  end
  status.more, status.unread, status.stuckAt, status.contended = more, unread, stuckAt, contended
end

local batchJson = false
if delivered > 0 then
  batch.tracked = request.noAck and tracked or delivered
  batchJson = cjson.encode(batch)
  if batch.tracked > 0 then redis.call('HSET', K.batches, batchName, batchJson) end
  local lent = {}
  for i = 1, archive and batch.tracked or 0 do
    if isArchived(batchIds[i]) then lent[#lent + 1], lent[#lent + 2] = batchIds[i], consumer end
  end
  callEach('HSET', K.lent, lent)
end

if redis.call('EXISTS', K.due, K.suspects, K.stuck, K.cancelled) > 0 then
  local firstDue = redis.call('ZRANGE', K.due, 0, 0, 'WITHSCORES')[2]
  status.dueInMs = firstDue and math.max(firstDue - now, 0) or nil
  status.suspects = redis.call('EXISTS', K.suspects) == 1
  status.stuck = redis.call('EXISTS', K.stuck) == 1
  status.cancelled = redis.call('EXISTS', K.cancelled) == 1 and redis.call('SMEMBERS', K.cancelled) or nil
end
shouldWake = shouldWake and (status.dueInMs or status.suspects or status.stuck)
commit()
status.archivedThrough = isBehindRedis() and archive.onlyThrough or nil
status.cursor, status.wakeId = cursor, redis.call('HGET', K.state, 'wakeId') or '0-0'
status.step, status.consumers = loadedBytes and step, redis.call('HLEN', K.consumers)
status.counts, status.notices = counts, notices[1] and notices or nil
return { cjson.encode(status), batchJson, bodies }
