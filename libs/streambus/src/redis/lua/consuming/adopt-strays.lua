#!lua flags=allow-oom
-- Move the oldest strays into `waiting`, for as long as they match the entries that the caller has read.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, ordered, ledgerMs?, entries: [{ id, type, gate, ledgerField }] }
-- Returns  JSON { counts, stuckAt?: { id, type } of the next, which only a process that knows its type can place }
--#include consuming/lib/due
--#include consuming/lib/types

if not groupExists() then return '{}' end
local strays = redis.call('XPENDING', K.stream, group, '-', '+', #request.entries + 1, STRAYS)
local waiting, hadWaiting, adopted, stuckAt = {}, {}, {}, nil
for i, entry in ipairs(request.entries) do
  local id = entry.id
  if not strays[i] or strays[i][1] ~= id then break end
  if isStuck(entry.type, entry.gate, entry.ledgerField) then
    stuckAt = { id = id, type = entry.type }
    break
  end
  adopted[i] = id
  changed('s', id)
  if flagsOf[entry.type] then
    waiting[#waiting + 1] = { id, waitingGate(entry.gate, id), request.ledgerMs and entry.ledgerField or '' }
    hadWaiting[#waiting] = redis.call('ZSCORE', K.waitingGates, waiting[#waiting][2])
  else
    count('unhandled', 1)
    redis.call('HDEL', K.notes, id)
  end
end
addWaiting(waiting)
for i, entry in ipairs(waiting) do
  if not hadWaiting[i] then dueIfFree(entry[2]) end
end
acknowledge(adopted)
if #adopted == #strays then redis.call('HDEL', K.state, 'strays') end
commit()
return cjson.encode({ counts = counts, stuckAt = stuckAt })
