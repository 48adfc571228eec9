--#include consuming/lib/batch

-- Reads per exchange, so that a run of entries which all wait or are skipped does not hold Redis for long.
local MAX_STEPS = 8

local classify
-- Entries that need a hint, and the one that no hint of this process can place.
local unread, stuckAt
-- Entries that wait because a senior consumer, one whose name sorts first, holds their gate.
local contended = 0

local function askForHints(entries, from, unreadableType)
  if unreadableType then
    stuckAt = { id = entries[from][1], type = unreadableType }
    return
  end
  unread = {}
  local bytes = request.bytes
  for i = from, #entries do
    local fields = entries[i][2]
    if fields then
      unread[#unread + 1] = entries[i]
      for v = 1, #fields do bytes = bytes - #fields[v] end
      if bytes <= 0 then return end
    end
  end
end

-- Gives entries that reached the pending list in some other way their place in `waiting`. Returns whether any are left.
local function adoptStrays()
  local asked = step
  local entries = loaded(redis.call('XREADGROUP', 'GROUP', group, STRAYS, 'COUNT', asked, 'STREAMS', K.stream, '0')[1][2])
  classify = classify or classifier()
  local waiting, acknowledged = {}, {}
  for i, entry in ipairs(entries) do
    local id = entry[1]
    if entry[2] then
      local gate, field = classify(id, entry[2])
      if gate == nil then
        askForHints(entries, i, field)
        break
      end
      if gate then waiting[#waiting + 1] = { id, waitingGate(gate, id), field } else count('unhandled', 1) end
      if not gate then redis.call('HDEL', K.notes, id) end
    else
      reportLost(id)
      redis.call('HDEL', K.notes, id)
    end
    acknowledged[#acknowledged + 1] = id
  end
  local hadWaiting = {}
  for i, entry in ipairs(waiting) do hadWaiting[i] = redis.call('ZSCORE', K.blocked, entry[2]) end
  addWaiting(waiting)
  for i, entry in ipairs(waiting) do
    if not hadWaiting[i] then dueIfFree(entry[2]) end
  end
  acknowledge(acknowledged)
  if #acknowledged < #entries or #entries == asked then return true end
  redis.call('HDEL', K.state, 'strays')
  return false
end

-- Delivers, postpones or skips each entry in turn, until there is no room or one needs a hint. Returns how many it dealt with.
local function admit(entries)
  local gates, fields, sizes, length, anyGate, anyField = {}, {}, {}, #entries, false, false
  local unreadableType
  for i = 1, length do
    local entry = entries[i]
    local gate, field, size = classify(entry[1], entry[2])
    if gate == nil then
      length, unreadableType = i - 1, field
      break
    end
    gates[i], fields[i], sizes[i] = gate or '', field or '', size or false
    anyGate, anyField = anyGate or (gate and gate ~= ''), anyField or (gate and field ~= '')
  end

  local consumer, tracked = request.consumer, not request.noAck
  local gated = anyGate and tracked
  local holders = gated and redis.call('HMGET', K.gates, unpack(gates)) or {}
  local hasWaiting = gated and redis.call('EXISTS', K.blocked) == 1 and redis.call('ZMSCORE', K.blocked, unpack(gates)) or {}
  local records = anyField and redis.call('HMGET', K.ledger, unpack(fields)) or {}
  -- What this step has changed: by gate 'taken' or 'waiting', and by ledger field its verdict.
  local gateStates, verdicts = {}, {}
  local taken, marks, waiting, acknowledged, takenSize, marksSize, unhandled, duplicates = {}, {}, {}, {}, 0, 0, 0, 0
  local admitted, nowText, anyCancelled = length, digits(now), redis.call('EXISTS', K.cancelled) == 1

  for i = 1, length do
    if room == 0 then
      admitted = i - 1
      break
    end
    local entry, gate, field = entries[i], gates[i], fields[i]
    local id, holder, gateState = entry[1], holders[i], gateStates[gate]
    local verdict = verdicts[field] or (records[i] and ledgerVerdict(records[i], id))
    if anyCancelled and redis.call('SREM', K.cancelled, id) == 1 then
      drop(id, 'cancelled')
      acknowledged[#acknowledged + 1] = id
    elseif not sizes[i] then
      unhandled, acknowledged[#acknowledged + 1] = unhandled + 1, id
    elseif verdict == 'done' or (verdict and not tracked) then
      duplicates, acknowledged[#acknowledged + 1] = duplicates + 1, id
    elseif verdict or hasWaiting[i] or gateState == 'waiting' or (holder and holder ~= consumer) then
      local own = waitingGate(gate, id)
      if holder and holder < consumer and not string.find(holder, '^[!?]') then contended = contended + 1 end
      if not (holder or hasWaiting[i] or gateState) then redis.call('ZADD', K.due, digits(now + TWIN_RETRY_MS), own) end
      gateStates[own], waiting[#waiting + 1], acknowledged[#acknowledged + 1] = 'waiting', { id, own, field }, id
    else
      deliver(entry, gate, field, sizes[i])
      if gated and gate ~= '' and not holder and not gateState then
        gateStates[gate], taken[takenSize + 1], taken[takenSize + 2], takenSize = 'taken', gate, consumer, takenSize + 2
      end
      if field ~= '' and field ~= UNKNOWN_FIELD then
        -- At most once: the business ID is spent before the handler runs.
        verdicts[field], marks[marksSize + 1], marks[marksSize + 2] = 'running', field, tracked and '@' .. id or nowText
        marksSize = marksSize + 2
      end
    end
  end

  callEach('HSET', K.gates, taken)
  callEach('HSET', K.ledger, marks)
  addWaiting(waiting)
  if tracked then acknowledge(acknowledged) end
  count('received', admitted - unhandled)
  count('unhandled', unhandled)
  count('duplicates', duplicates)
  if admitted == length and length < #entries then askForHints(entries, length + 1, unreadableType) end
  return admitted
end

-- Moves the group back, so that the entries after the first `kept` are read again.
local function rewind(entries, kept)
  local ids = {}
  for i = kept + 1, #entries do ids[#ids + 1] = entries[i][1] end
  acknowledge(ids)
  local read = groupInfo()['entries-read']
  local cursor = kept > 0 and entries[kept][1] or previousId(ids[1])
  redis.call('XGROUP', 'SETID', K.stream, group, cursor, 'ENTRIESREAD', read and digits(read - #ids) or -1)
end

-- Delivers entries that the group has not read yet. Returns whether there may be more, and the last ID that it dealt with.
local function fetchNew()
  local cursor, asked = nil, math.min(room, step)
  for _ = 1, MAX_STEPS do
    local reply
    if request.noAck then
      reply = redis.call('XREADGROUP', 'GROUP', group, request.consumer, 'COUNT', asked, 'NOACK', 'STREAMS', K.stream, '>')
    else
      reply = redis.call('XREADGROUP', 'GROUP', group, request.consumer, 'COUNT', asked, 'STREAMS', K.stream, '>')
    end
    if not reply then return false, cursor end
    classify = classify or classifier()
    local entries, roomBefore = loaded(reply[1][2]), room
    local admitted = admit(entries)
    if admitted > 0 then cursor = entries[admitted][1] end
    if admitted < #entries then
      rewind(entries, admitted)
      return not stuckAt, cursor
    end
    if #entries < asked then return false, cursor end
    if not mayLoad() then break end
    asked = math.min(room == roomBefore and asked * 4 or room, step)
  end
  return true, cursor
end
