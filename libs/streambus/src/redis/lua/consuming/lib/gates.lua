--#include consuming/lib/group

-- A gate lets one holder at a time have a key's entries. Its holder is a consumer, or one of these.
local DEAD_HOLDER = '!' -- followed by the dead letter's ID
local STUCK_HOLDER = '?' -- followed by the type and schema that its first entry needs a process to know
local LINE_HOLDER = '~' -- followed by its place in the line of a tenant that is at its rate limit

-- The ledger field of an entry that a process could not decode. The first process that can decode the entry hands it
-- back with the real field.
local UNKNOWN_FIELD = '?'

-- A gate's name is printable ASCII, so it survives JSON whatever bytes the key has. An empty key means no gate.
local function gateOf(key)
  if string.find(key, '[^!-~]') then return ' #' .. redis.sha1hex(key) end
  return key
end

-- An entry without a gate gets one of its own for as long as it waits.
local function waitingGate(gate, id)
  return gate == '' and ' ' .. id or gate
end

local function isOwnGate(gate)
  return string.find(gate, '^ %d') ~= nil
end

-- Records entries, given as { id, gate, ledger field }, as waiting. The caller takes them off the pending list.
local function addWaiting(entries)
  local members, oldest = {}, {}
  for i, entry in ipairs(entries) do
    local id, gate = entry[1], entry[2]
    members[2 * i - 1], members[2 * i] = '0', gate .. '\0' .. sortable(id) .. '\0' .. entry[3]
    oldest[2 * i - 1], oldest[2 * i] = string.match(id, '^%d+'), gate
    changed('w', members[2 * i])
  end
  callEach('ZADD', K.waiting, members)
  for first = 1, #oldest, CHUNK do
    redis.call('ZADD', K.waitingGates, 'LT', unpack(oldest, first, math.min(first + CHUNK - 1, #oldest)))
  end
end

-- The first members of `waiting` behind a gate, in ID order.
local function waitingBehind(gate, limit)
  return redis.call('ZRANGEBYLEX', K.waiting, '[' .. gate .. '\0', '(' .. gate .. '\1', 'LIMIT', '0', limit)
end

-- Gives the ID and the ledger field of a member of `waiting`.
local function readMember(member, gate)
  local stop = string.find(member, '\0', #gate + 2, true)
  return fromSortable(string.sub(member, #gate + 2, stop - 1)), string.sub(member, stop + 1)
end

-- Records gates' holders, given as a flat list of pairs. Redis searches a hash of up to 512 short values linearly,
-- which dominates a large batch. Writing one long value, even briefly, makes Redis convert it to a hash table.
local function holdGates(holders)
  local many = #holders > 32
  if many then redis.call('HSET', K.gates, ' ', string.rep('-', 100)) end
  callEach('HSET', K.gates, holders)
  if many then redis.call('HDEL', K.gates, ' ') end
end

-- Frees gates. One that has entries waiting becomes due, after its delay in `delays` if it has one.
local function openGates(gates, delays)
  if #gates == 0 then return end
  callEach('HDEL', K.gates, gates)
  if redis.call('EXISTS', K.waitingGates) == 0 then return end
  local due, nowText = {}, digits(now)
  for first = 1, #gates, CHUNK do
    local hasWaiting = redis.call('ZMSCORE', K.waitingGates, unpack(gates, first, math.min(first + CHUNK - 1, #gates)))
    for i = 1, #hasWaiting do
      if hasWaiting[i] then
        local gate, size = gates[first + i - 1], #due
        due[size + 1], due[size + 2] = delays and delays[gate] and digits(now + delays[gate]) or nowText, gate
      end
    end
  end
  callEach('ZADD', K.due, due)
  shouldWake = shouldWake or #due > 0
end

-- While an entry runs, its ledger field holds '@' and its ID. Done work holds the time instead.
local function unmark(id, field)
  if field ~= '' and redis.call('HGET', K.ledger, field) == '@' .. id then redis.call('HDEL', K.ledger, field) end
end

-- What is known of an entry's earlier runs: { gate, attempts, crashes, suspect, reclaimed, error, since }.
local function readNote(id)
  local json = redis.call('HGET', K.notes, id)
  return json and cjson.decode(json) or { attempts = 0 }
end

-- The prefix of a dead letter's member in `deadByKey`. It is '?' if the entry was never read, so its key is unknown.
local function keyPrefix(letter)
  return (letter.type and '=' .. gateOf(letter.key or '') or '?') .. '\0'
end

-- Makes an entry a dead letter. With `hold`, returns true if the letter has become its gate's holder.
local function bury(id, letter, hold)
  letter.at = letter.at or now
  changed('d', id)
  local start = letter.stack and string.find(letter.stack, '\n    at ', 1, true)
  if start then
    local frames = string.sub(letter.stack, start)
    letter.stack, letter.frames = string.sub(letter.stack, 1, start - 1), string.sub(redis.sha1hex(frames), 1, 16)
    redis.call('HSETNX', K.frames, letter.frames, frames)
  end
  local json = cjson.encode(letter)
  if request.announces then redis.call('ZADD', K.unannounced, digits(now), id .. ' ' .. json) end
  redis.call('ZADD', K.dead, 0, sortable(id))
  redis.call('ZADD', K.deadByKey, 0, keyPrefix(letter) .. sortable(id))
  redis.call('HSET', K.deadLetters, id, json)
  redis.call('HDEL', K.notes, id)
  count('dead', 1)
  local holds = hold and not isOwnGate(letter.gate)
  if holds then
    redis.call('HSET', K.gates, letter.gate, DEAD_HOLDER .. id)
    redis.call('ZADD', K.held, 0, sortable(id))
  end
  notices[#notices + 1] = { kind = 'dead', id = id, attempts = letter.attempts, error = letter.error, holds = holds }
  return holds
end

local DROPPED_KEPT = 10000

-- Ends an entry that an operator has 'skipped' or 'cancelled'. The latest are remembered, for the trace.
local function drop(id, reason)
  redis.call('HDEL', K.notes, id)
  redis.call('ZADD', K.dropped, digits(now), reason .. ' ' .. id)
  redis.call('ZREMRANGEBYRANK', K.dropped, 0, -DROPPED_KEPT - 1)
  changed('x', reason .. ' ' .. id)
  count(reason, 1)
end
