--#include consuming/lib/alone
--#include consuming/lib/batch
--#include consuming/lib/types
--#include consuming/lib/unadmitted

-- Whether an offer holds the group's next entries. If it was read from the stream, its first and last entries must
-- still be pending to its reader.
local function isNext(offer, cursor)
  local first = firstUnadmitted(cursor)
  if isBehindRedis(cursor) then return offer.after == cursor and not first end
  if offer.after or not first or first.id ~= offer.first or first.reader ~= request.consumer then return false end
  -- A foreign entry is moved to the inbox, and an event may then get its ID. An overlapping read could make that ID
  -- pending again, so that a stale offer would pass the check below.
  if archive and archive.decides and (idBefore(archive.through, offer.through) or (archive.hasForeign and offer.overlapped)) then return false end
  return offer.first == offer.through or ownerOf(offer.through) == request.consumer
end

-- The fast path: delivers the whole offer, unless some entry must be checked individually. Returns whether it did.
local function admitWhole(offer, fields, records, isAlone)
  if not offer.types or offer.after or #fields > offer.room or anyCancelled or request.noAck or request.probe or request.mayRepeat then return false end
  for _, eventType in ipairs(offer.types) do
    if not flagsOf[eventType] then return false end
  end
  for i = 1, #records do
    if records[i] then return false end
  end
  if not isAlone then
    if delivered > 0 or redis.call('EXISTS', K.waitingGates) == 1 then return false end
    local gates, consumer = cjson.decode(ARGV[3]), request.consumer
    local holders = request.ordered and hashValues(K.gates, gates) or {}
    for i = 1, #holders do
      if holders[i] and holders[i] ~= consumer then return false end
      if holders[i] then gates[i] = '' end
    end
    recordRunning(consumer, cjson.decode(ARGV[2]), gates, fields)
  end
  delivered = #fields
  return true
end

-- Delivers, postpones or skips each offered entry in turn, while there is room. Returns the number admitted, how many
-- of them are of types that the group does not handle, and the last admitted ID.
local function admitEach(offer, fields, records, status, isAlone)
  local ids, gates, types = cjson.decode(ARGV[2]), cjson.decode(ARGV[3]), cjson.decode(ARGV[5])
  local consumer, tracked, most = request.consumer, not request.noAck, delivered + offer.room
  local gated = request.ordered and tracked and not isAlone
  local holders = gated and hashValues(K.gates, gates) or {}
  local hasWaiting = gated and ids[1] and redis.call('EXISTS', K.waitingGates) == 1 and redis.call('ZMSCORE', K.waitingGates, unpack(gates)) or {}
  local waitThrough = request.probe and tracked and math.min(request.probe.reach, #ids) - 1 or 0
  -- What this step has done to each gate: 'taken' or 'waiting'.
  local changes, taken, takenSize, waiting, passed, unhandled, admitted = {}, {}, 0, {}, {}, 0, 0

  for i = 1, #ids do
    local id, gate, field, holder, handled = ids[i], gates[i], fields[i], holders[i], flagsOf[types[i]]
    if delivered == most then break end
    if field == UNKNOWN_FIELD and isStuck(types[i], gate, field) then
      status.stuckAt = { id = id, type = types[i] }
      break
    end
    if field == UNKNOWN_FIELD and not request.ledgerMs or not handled then field, status.altered = '', true end
    local verdict, change = judge(id, field, handled and records[i]), changes[gate]
    admitted = i
    if verdict == 'ended' or not handled then
      passed[#passed + 1], unhandled = id, unhandled + (verdict and 0 or 1)
    elseif verdict or i <= waitThrough or hasWaiting[i] or change == 'waiting' or (holder and holder ~= consumer) then
      local own = waitingGate(gate, id)
      if holder and holder < consumer and not string.find(holder, '^[!?~]') then status.contended = (status.contended or 0) + 1 end
      if not (holder or hasWaiting[i] or change) then redis.call('ZADD', K.due, digits(now + TWIN_RETRY_MS), own) end
      changes[own], waiting[#waiting + 1], passed[#passed + 1] = 'waiting', { id, own, field }, id
    else
      deliver(id, gate, field, tracked)
      if not tracked then passed[#passed + 1] = id end
      if gated and not holder and not change and gate ~= '' then
        changes[gate], taken[takenSize + 1], taken[takenSize + 2], takenSize = 'taken', gate, consumer, takenSize + 2
      end
    end
  end

  holdGates(taken)
  addWaiting(waiting)
  acknowledge(passed)
  return admitted, unhandled, ids[admitted]
end

-- Admits an offer that has passed `isNext`, moves the cursor, and reports the result in `status`.
local function admit(offer, status, isAlone)
  local fields = cjson.decode(ARGV[4])
  local records = request.ledgerMs and recordsOf(K.ledger, fields, request.aliases) or {}
  local admitted, unhandled, last = #fields, 0, nil
  if not admitWhole(offer, fields, records, isAlone) then
    admitted, unhandled, last = admitEach(offer, fields, records, status, isAlone)
  end
  count('received', admitted - unhandled)
  count('unhandled', unhandled)
  status.admitted, status.cursor = admitted, admitted == #fields and offer.through or last or status.cursor
  status.wholeOffer = status.waited == 0 and delivered == #fields and not status.altered or nil
  redis.call('HSET', K.state, 'cursor', status.cursor)
end

-- Advances the group over archived entries, as XREADGROUP would if they were in Redis. `passed` counts the entries read
-- until the group reaches those that Redis holds.
local function passInArchive(from, status)
  local passed = tonumber(redis.call('HGET', K.state, 'passed')) or (from == '0-0' and archive.trimmed)
  local read = status.cursor == archive.onlyThrough and redis.call('HGET', K.meta, 'trimmed')
  if passed and not read then redis.call('HSET', K.state, 'passed', digits(passed + status.admitted)) else redis.call('HDEL', K.state, 'passed') end
  redis.call('XGROUP', 'SETID', K.stream, group, status.cursor, 'ENTRIESREAD', read or -1)
end
