--#include lib/entry

-- Entries' fields, for a reply: for each entry the list of its fields, or just five values if it has the usual five.
-- That is a third as much to send and to parse as nested lists or JSON. redis/log/bodies.ts reads it.
local bodies, bodiesLength = {}, 0

local function addBody(fields)
  local n = bodiesLength
  local eventType, data, key, version, meta, exact = readEntry(fields)
  if exact and key and meta then
    bodies[n + 1], bodies[n + 2], bodies[n + 3], bodies[n + 4], bodies[n + 5], bodiesLength = eventType, data, key, version, meta, n + 5
  else
    bodies[n + 1], bodiesLength = fields, n + 1
  end
end
