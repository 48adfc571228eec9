--#include consuming/lib/gates
--#include consuming/lib/surroundings

-- A group's unbounded collections are saved as rows. A row's name begins with its kind:
--   d<ID>       a dead letter: JSON { letter, holds, announce }
--   l<field>    a record of the ledger: its time
--   s<ID>       a stray: ''
--   w<member>   a waiting entry: JSON { note?, dueAt? }
--   x<member>   an entry that was skipped or cancelled: its time
local function gateAndIdOf(member)
  local gate = string.sub(member, 1, string.find(member, '\0', 1, true) - 1)
  return gate, readMember(member, gate)
end

-- By kind: gives a row's value, or false if there is no such row.
local readRow = {
  d = function(id)
    local json = redis.call('HGET', K.deadLetters, id)
    if not json then return false end
    local letter = cjson.decode(json)
    local frames, behind = surroundingsOf(id, letter)
    letter.stack, letter.frames = frames and letter.stack .. frames or letter.stack, nil
    return cjson.encode({ letter = letter, holds = behind >= 0, announce = redis.call('ZSCORE', K.unannounced, id .. ' ' .. json) ~= false })
  end,
  l = function(field)
    local record = redis.call('HGET', K.ledger, field)
    return tonumber(record) ~= nil and record
  end,
  s = function(id) return ownerOf(id) == STRAYS and '' end,
  w = function(member)
    if not redis.call('ZSCORE', K.waiting, member) then return false end
    local gate, id = gateAndIdOf(member)
    local note = redis.call('HGET', K.notes, id) or nil
    return cjson.encode({ note = note, dueAt = note and redis.call('ZSCORE', K.due, gate) or nil })
  end,
  x = function(member) return redis.call('ZSCORE', K.dropped, member) end,
}

local function requeue(id, gate, field, dueAt)
  addWaiting({ { id, gate, field } })
  if redis.call('HEXISTS', K.gates, gate) == 0 then redis.call('ZADD', K.due, 'GT', dueAt or digits(now), gate) end
end

-- By kind: restores a row, unless its entry is after the cursor. Dead letters come first, since they hold gates.
local writeRow = {
  d = function(id, json, cursor)
    if idBefore(cursor, id) then return end
    local row = cjson.decode(json)
    request.announces = row.announce
    bury(id, row.letter, row.holds)
  end,
  l = function(field, time) redis.call('HSET', K.ledger, field, time) end,
  -- The caller has replaced a stray's empty value with the entry's key.
  s = function(id, key, cursor)
    if not idBefore(cursor, id) then requeue(id, waitingGate(gateOf(key), id), request.ledgered and UNKNOWN_FIELD or '') end
  end,
  w = function(member, json, cursor)
    local row, gate, id, field = cjson.decode(json), gateAndIdOf(member)
    if idBefore(cursor, id) then return end
    if row.note then redis.call('HSET', K.notes, id, row.note) end
    requeue(id, gate, field, row.dueAt)
  end,
  x = function(member, time)
    redis.call('ZADD', K.dropped, time, member)
    redis.call('ZREMRANGEBYRANK', K.dropped, 0, -DROPPED_KEPT - 1)
  end,
}
