--#include consuming/lib/gates
--#include consuming/lib/hand-back
--#include consuming/lib/put-back

-- Counts an attempt for an entry whose consumer fell silent. Nobody knows which entry killed a process, so after a
-- second crash, or before its last attempt, an entry becomes a suspect. A process runs one suspect at a time, and only
-- a crash during such a run can make it a dead letter. Returns whether it is now dead, and its attempts.
local function chargeCrash(id, gate, consumer, wasSuspect)
  local note = readNote(id)
  note.gate, note.attempts, note.crashes, note.reclaimed = gate, note.attempts + 1, (note.crashes or 0) + 1, true
  note.suspect = note.crashes >= 2 or note.attempts >= request.attempts - 1
  count('reclaimed', 1)
  notices[#notices + 1] = { kind = 'reclaimed', id = id, deliveries = note.attempts, from = consumer }
  redis.call('HSET', K.notes, id, cjson.encode(note))
  return wasSuspect and note.attempts >= request.attempts, note.attempts
end

-- Gives the batches that a consumer has not finished, and forgets them.
local function takeBatches(consumer)
  local batches = {}
  for _, name in ipairs(redis.call('HKEYS', K.batches)) do
    if string.sub(name, 1, #consumer + 1) == consumer .. ' ' then
      batches[#batches + 1] = cjson.decode(redis.call('HGET', K.batches, name))
      redis.call('HDEL', K.batches, name)
    end
  end
  return batches
end

-- Ends a consumer: all that it holds goes to `waiting`, its gates open, and it can settle nothing from now on.
-- Unless it `crashed`, no attempt is spent. The request gives the group's `attempts` and `hold`.
local function evict(consumer, crashed)
  putBackIf(0, consumer)
  local pending, seen, waiting, ids, gates, isListed, wasHeld, buried = {}, {}, {}, {}, {}, {}, {}, {}
  for _, row in ipairs(redis.call('XPENDING', K.stream, group, '-', '+', EVERYTHING, consumer)) do pending[row[1]] = true end
  for id, owner in pairs(archive and toTable(redis.call('HGETALL', K.lent)) or {}) do pending[id] = owner == consumer or pending[id] end
  local recreatedAt = tonumber(redis.call('HGET', K.state, 'recreatedAt')) or 0
  local batches, suspects = takeBatches(consumer), {}
  for _, batch in ipairs(batches) do suspects[batch.suspect or ''] = true end

  for _, batch in ipairs(batches) do
    for i, id in ipairs(batch.ids) do
      local gate, field = waitingGate(batch.gates[i], id), batch.fields[i]
      -- A destroyed group took its pending list along, so any entry of an older batch may be unfinished.
      local unfinished = not seen[id] and (pending[id] or batch.at < recreatedAt)
      if unfinished then
        seen[id], pending[id], wasHeld[gate] = true, nil, true
        local dead, attempts = false, 0
        if crashed then dead, attempts = chargeCrash(id, gate, consumer, suspects[id]) end
        if dead then
          local reason = 'Its process died, or fell silent for longer than the lease, while running it'
          buried[id] = { gate = gate, field = field, attempts = attempts, error = reason }
        else
          waiting[#waiting + 1] = { id, gate, field }
        end
        ids[#ids + 1] = id
        unmark(id, field)
      elseif redis.call('HGET', K.ledger, field) == '@' .. id and not ownerOf(id) then
        -- The entry was deleted from the stream, and a claim has dropped it from the pending list.
        unmark(id, field)
        redis.call('HDEL', K.notes, id)
      end
      if not isListed[gate] and (unfinished or batch.gates[i] ~= '') then isListed[gate], gates[#gates + 1] = true, gate end
    end
  end

  addWaiting(waiting)
  if crashed then acknowledge(ids) else handBack(ids) end
  for id, letter in pairs(buried) do bury(id, letter, request.hold) end
  local own = {}
  for i, holder in ipairs(hashValues(K.gates, gates)) do
    if holder == consumer or (not holder and wasHeld[gates[i]]) then own[#own + 1] = gates[i] end
  end
  openGates(own)

  -- These pending entries are in no batch: a script failed halfway, or a Redis key was evicted. DELCONSUMER would drop
  -- them, so they become strays.
  for id in pairs(pending) do
    if #claim(STRAYS, { id }) == 0 then reportLost(id) else redis.call('HSET', K.state, 'strays', 1) end
    changed('s', id)
  end
  redis.call('XGROUP', 'DELCONSUMER', K.stream, group, consumer)
  redis.call('HDEL', K.consumers, consumer)
end
