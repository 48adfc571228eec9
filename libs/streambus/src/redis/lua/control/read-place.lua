#!lua flags=no-writes
-- Read where a group stands. With too many unfinished entries to list, that is just before the oldest of them.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group }
-- Returns  JSON: a GroupPlace (redis/control/replies.ts), or nil if the group has left no trace on the stream
--#include control/lib/place
--#include consuming/lib/need
local MOST_LISTED = 2000
if redis.call('EXISTS', K.types) == 0 then return nil end
local place = { types = toTable(redis.call('HGETALL', K.types)), paused = redis.call('HEXISTS', K.state, 'paused') == 1 }

local unfinished, dead, listed = {}, {}, {}
local function list(id, gate, field)
  if not listed[id] then listed[id], unfinished[#unfinished + 1] = true, { id, waitingGate(gate, id), field } end
end
local lent = redis.call('HKEYS', K.lent)
local pending = groupInfo() and redis.call('XPENDING', K.stream, group, '-', '+', MOST_LISTED + 1) or {}
local listable = #pending + #lent + redis.call('ZCARD', K.waiting) + redis.call('ZCARD', K.dead) <= MOST_LISTED
if listable then
  local open = {}
  for _, id in ipairs(lent) do open[id] = true end
  for _, row in ipairs(pending) do open[row[1]] = true end
  for _, member in ipairs(redis.call('ZRANGE', K.waiting, 0, -1)) do
    local gate = string.sub(member, 1, string.find(member, '\0', 1, true) - 1)
    local id, field = readMember(member, gate)
    list(id, gate, field)
  end
  for _, json in ipairs(redis.call('HVALS', K.batches)) do
    local batch = cjson.decode(json)
    for i, id in ipairs(batch.ids) do
      if open[id] then list(id, batch.gates[i], batch.fields[i]) end
    end
  end
  -- A stray has no gate yet.
  for id in pairs(open) do listable = listable and listed[id] end
end

if not listable then
  local oldest = groupNeed(K.stream, group, { K.state, K.waitingGates, K.dead })
  for _, id in ipairs(lent) do oldest = idBefore(id, oldest) and id or oldest end
  place.cursor = previousId(oldest)
  return cjson.encode(place)
end
for _, member in ipairs(redis.call('ZRANGE', K.dead, 0, -1)) do
  local id = fromSortable(member)
  local letter = cjson.decode(redis.call('HGET', K.deadLetters, id))
  letter.stack = nil
  dead[#dead + 1] = { id = id, letter = letter, holds = redis.call('ZSCORE', K.held, member) and true }
end
place.cursor, place.unfinished, place.dead = readCursor(), unfinished[1] and unfinished, dead[1] and dead
return cjson.encode(place)
