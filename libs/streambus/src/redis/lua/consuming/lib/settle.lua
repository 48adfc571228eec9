--#include consuming/lib/lines
--#include consuming/lib/hand-back

local RECENT_BATCHES, RECENT_PER_BATCH = 100, 20

local function settleDone(settlement)
  local done, nowText = settlement.done, digits(now)
  if #done == 0 then return end
  acknowledge(done)
  local records = {}
  for i, field in ipairs(settlement.recorded) do records[2 * i - 1], records[2 * i] = field, nowText end
  callEach('HSET', K.ledger, records)
  for _, field in ipairs(records[1] and savesLedger() and settlement.recorded or {}) do changed('l', field) end
  if redis.call('EXISTS', K.notes, K.cancelled) > 0 then
    callEach('HDEL', K.notes, done)
    callEach('SREM', K.cancelled, done)
  end
  local latest = table.concat(done, ' ', math.max(1, #done - RECENT_PER_BATCH + 1))
  if redis.call('LPUSH', K.recent, nowText .. ' ' .. latest) > 2 * RECENT_BATCHES then
    redis.call('LTRIM', K.recent, 0, RECENT_BATCHES - 1)
  end
end

-- Settles entries that came back unfinished. Returns the delays of the gates that will open, and the gates that stay
-- closed under a new holder (a dead letter, an unknown type or a tenant's line).
local function settleReturned(returned, opened)
  local waiting, acknowledged, handedBack, delays, kept, limited = {}, {}, {}, {}, {}, {}
  for _, entry in ipairs(returned) do
    local id, outcome, gate = entry.id, entry.outcome, waitingGate(entry.gate, entry.id)
    if entry.gate == '' then opened[#opened + 1] = gate end
    unmark(id, entry.field)
    if outcome ~= 'wait' and redis.call('SREM', K.cancelled, id) == 1 then outcome = 'cancelled' end
    if outcome == 'stuck' and redis.call('HEXISTS', K.types, entry.type) == 0 then outcome = 'unhandled' end

    if outcome == 'cancelled' then
      drop(id, outcome)
    elseif outcome == 'unhandled' then
      redis.call('HDEL', K.notes, id)
      count(outcome, 1)
    elseif outcome == 'dead' then
      local letter = { gate = gate, field = entry.field, attempts = entry.attempts, type = entry.type, key = entry.key }
      letter.error, letter.stack = entry.error, entry.stack
      kept[gate] = bury(id, letter, request.hold)
    else
      waiting[#waiting + 1] = { id, gate, entry.field }
      delays[gate] = entry.delayMs or delays[gate]
    end

    if outcome == 'retry' then
      local note = readNote(id)
      note.gate, note.attempts, note.error, note.reclaimed = gate, entry.attempts, entry.error, nil
      note.since = note.since or now
      redis.call('HSET', K.notes, id, cjson.encode(note))
    elseif outcome == 'stuck' then
      local needs = string.format('%s %06d', entry.needs, entry.schema)
      redis.call('HSET', K.gates, gate, STUCK_HOLDER .. needs)
      redis.call('ZADD', K.stuck, 0, needs .. ' ' .. gate)
      kept[gate], shouldWake = true, true
    elseif entry.tenant then
      kept[gate], entry.gate, limited[#limited + 1] = true, gate, entry
    end
    if outcome == 'hand-back' then handedBack[#handedBack + 1] = id else acknowledged[#acknowledged + 1] = id end
  end
  addWaiting(waiting)
  joinLines(limited)
  acknowledge(acknowledged)
  handBack(handedBack)
  return delays, kept
end

-- Records what a consumer has done with its entries. It still holds them all, or it would have been evicted.
local function settle(consumer, settlement, opened)
  settleDone(settlement)
  local delays
  if #settlement.returned > 0 then
    local all, kept = opened, nil
    delays, kept = settleReturned(settlement.returned, all)
    opened = {}
    for _, gate in ipairs(all) do
      if not kept[gate] then opened[#opened + 1] = gate end
    end
  end
  openGates(opened, delays)
  for _, sequence in ipairs(settlement.finished) do redis.call('HDEL', K.batches, consumer .. ' ' .. digits(sequence)) end
  count('succeeded', settlement.succeeded)
  count('duplicates', settlement.duplicates)
  count('failed', settlement.failed)
end
