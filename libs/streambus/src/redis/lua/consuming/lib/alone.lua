--#include consuming/lib/gates
--#include consuming/lib/running

-- While a group has one consumer and nothing waits, that consumer keeps the order by itself, and its gates are not recorded.
-- This begins or ends such a time, and must come before all other use of the gates in an exchange.
local function keepGates(isAlone, wasAlone)
  if isAlone and not wasAlone then
    redis.call('UNLINK', K.gates)
    redis.call('HSET', K.state, 'alone', 1)
  elseif wasAlone and not isAlone then
    local holders = {}
    for _, entry in ipairs(runningEntries()) do
      if entry[2] ~= '' then holders[#holders + 1], holders[#holders + 2] = entry[2], entry[4] end
    end
    holdGates(holders)
    redis.call('HDEL', K.state, 'alone')
  end
end
