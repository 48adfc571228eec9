--#include consuming/lib/group
--#include consuming/lib/need

-- The oldest ID that the group has not finished, in Redis or in the archive. Nil if Redis has lost the group.
local function oldestUnfinished()
  if not groupExists() then return nil end
  local oldest = groupNeed(K.stream, group, { K.state, K.waitingGates, K.dead })
  for _, id in ipairs(redis.call('HKEYS', K.lent)) do
    if idBefore(id, oldest) then oldest = id end
  end
  return oldest
end
