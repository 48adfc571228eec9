--#include consuming/lib/gates

-- Makes a gate due now, unless it has a holder, who will do so on opening it.
local function dueIfFree(gate)
  if redis.call('HEXISTS', K.gates, gate) == 0 then openGates({ gate }) end
end
