--#include consuming/lib/group

-- A flat list of names and values, as a table.
local function toTable(flat)
  local values = {}
  for i = 1, #flat, 2 do values[flat[i]] = flat[i + 1] end
  return values
end

-- This group's row of XINFO GROUPS, or nil. The cost grows with the number of groups on the stream.
local function groupInfo()
  if redis.call('EXISTS', K.stream) == 0 then return nil end
  for _, row in ipairs(redis.call('XINFO', 'GROUPS', K.stream)) do
    if row[2] == group then return toTable(row) end
  end
end
