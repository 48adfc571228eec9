--#include consuming/lib/gates

-- Makes a gate due now, unless it is held. A held gate becomes due when its holder opens it.
local function dueIfFree(gate)
  if redis.call('HEXISTS', K.gates, gate) == 0 then openGates({ gate }) end
end
