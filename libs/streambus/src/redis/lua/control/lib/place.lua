--#include consuming/lib/gates
--#include consuming/lib/info

-- Finds an entry's member of `waiting` and its gate. Tries `gate`, the gate in the entry's note, then its own gate.
local function findWaiting(id, gate)
  for _, candidate in ipairs({ gate or '', readNote(id).gate or '', waitingGate('', id) }) do
    local prefix = candidate .. '\0' .. sortable(id)
    local member = candidate ~= '' and redis.call('ZRANGEBYLEX', K.waiting, '[' .. prefix .. '\0', '(' .. prefix .. '\1')[1]
    if member then return member, candidate end
  end
end

-- The last ID that the group has read.
local function readCursor()
  local info = groupInfo()
  return info and info['last-delivered-id'] or redis.call('HGET', K.state, 'cursor') or '0-0'
end
