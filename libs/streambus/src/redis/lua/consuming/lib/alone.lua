--#include consuming/lib/gates
--#include consuming/lib/running

-- While a group has one consumer and nothing waits, that consumer keeps keys and business IDs apart by itself, and its gates and
-- ledger marks are not recorded. This begins or ends such a time, and must come before all other use of those in an exchange.
local function beAlone(isAlone, wasAlone)
  if isAlone and not wasAlone then
    redis.call('UNLINK', K.gates)
    redis.call('HSET', K.state, 'alone', 1)
  elseif wasAlone and not isAlone then
    local holders, marks = {}, {}
    for _, entry in ipairs(runningEntries()) do
      if entry[2] ~= '' then holders[#holders + 1], holders[#holders + 2] = entry[2], entry[4] end
      if entry[3] ~= '' and entry[3] ~= UNKNOWN_FIELD then marks[#marks + 1], marks[#marks + 2] = entry[3], '@' .. entry[1] end
    end
    holdGates(holders)
    callEach('HSET', K.ledger, marks)
    redis.call('HDEL', K.state, 'alone')
  end
end
