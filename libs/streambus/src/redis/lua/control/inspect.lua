#!lua flags=no-writes
-- Read what a group has recorded of one key and of some of its entries.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, key, gate?: in place of the key's, entries: [{ id, type, ledgerField }] }
-- Returns  JSON: a KeyFacts (redis/control/replies.ts)
--#include control/lib/place

local gate, cursor = request.gate or gateOf(request.key), readCursor()
local facts = { paused = redis.call('HEXISTS', K.state, 'paused') == 1, live = false, entries = {} }
for _, record in ipairs(redis.call('HVALS', K.consumers)) do
  facts.live = facts.live or tonumber(string.match(record, '%d+$')) > now
end
facts.deadHolder = string.match(redis.call('HGET', K.gates, gate) or '', '^' .. DEAD_HOLDER .. '(.+)')
local first = waitingBehind(gate, 1)[1]
facts.firstWaiting = first and readMember(first, gate)

local function inspect(entry)
  local id, letter = entry.id, redis.call('HGET', K.deadLetters, entry.id)
  if letter then
    letter = cjson.decode(letter)
    return { place = 'dead', attempts = letter.attempts, error = letter.error, at = letter.at }
  end
  local note, pending = readNote(id), ownerOf(id)
  local member, waitsAt = findWaiting(id, gate)
  if member then
    local holder = redis.call('HGET', K.gates, waitsAt) or ''
    local stuck, tenant = string.sub(holder, 1, 1) == STUCK_HOLDER, string.match(holder, '^' .. LINE_HOLDER .. '(%Z*)')
    local dueAt = tonumber(redis.call('ZSCORE', K.due, waitsAt))
    return { place = 'waiting', attempts = note.attempts, error = note.error, at = dueAt, stuck = stuck, tenant = tenant }
  end
  if pending then return { place = 'pending', attempts = note.attempts, error = note.error, owner = pending } end
  for _, reason in ipairs({ 'skipped', 'cancelled' }) do
    local at = redis.call('ZSCORE', K.dropped, reason .. ' ' .. id)
    if at then return { place = reason, at = tonumber(at) } end
  end
  local since = string.match(redis.call('HGET', K.types, entry.type) or '', ' (.+)$')
  if not since or not idBefore(since, id) then return { place = 'unhandled' } end
  if idBefore(cursor, id) then return { place = 'unread' } end
  return { place = 'done', at = tonumber(redis.call('HGET', K.ledger, entry.ledgerField)) }
end

for _, entry in ipairs(request.entries) do facts.entries[entry.id] = inspect(entry) end
return cjson.encode(facts)
