--#include consuming/lib/gates
--#include consuming/lib/running

-- Records a consumer as the holder of these entries' gates, and their ledger fields as running. The lists have '' for none.
local function recordRunning(consumer, ids, gates, fields)
  local holders, marks, held, marked = {}, {}, 0, 0
  for i = 1, #ids do
    local gate, field = gates[i], fields[i]
    if gate ~= '' then holders[held + 1], holders[held + 2], held = gate, consumer, held + 2 end
    if field ~= '' and field ~= UNKNOWN_FIELD then marks[marked + 1], marks[marked + 2], marked = field, '@' .. ids[i], marked + 2 end
  end
  holdGates(holders)
  callEach('HSET', K.ledger, marks)
end

-- While a group has one consumer and nothing waits, that consumer orders keys and detects repeats itself, so Redis
-- records no gates or running marks. This enters or leaves that mode. Call it before an exchange uses either record.
local function beAlone(isAlone, wasAlone)
  if isAlone and not wasAlone then
    redis.call('UNLINK', K.gates)
    redis.call('HSET', K.state, 'alone', 1)
  elseif wasAlone and not isAlone then
    local ids, gates, fields, consumer = {}, {}, {}, nil
    for i, entry in ipairs(runningEntries()) do ids[i], gates[i], fields[i], consumer = unpack(entry) end
    recordRunning(consumer, ids, gates, fields)
    redis.call('HDEL', K.state, 'alone')
  end
end
