--#include lib/entry
--#include consuming/lib/admit

-- Reads per exchange, so that a run of entries which all wait or are skipped does not hold Redis for long.
local MAX_STEPS = 8

-- Only the application's code can tell the key or business ID of the next entry, so it must be offered.
local wantsOffer

-- An entry's type, key and ledger field, if they stand where the bus writes them. Payloads are never parsed here.
local function peek(fields)
  local eventType, _, key, _, meta, exact = readEntry(fields)
  if request.foreign or not eventType or eventType == '' then return nil end
  local flags = flagsOf[eventType]
  if not flags then return eventType, '', '' end
  if not exact or key == '' or (not key and request.ordered and string.find(flags, 'k')) then return nil end
  if not request.ledgerMs then return eventType, key or '', '' end
  if string.find(flags, 'h') then return nil end
  local businessId = meta and string.match(meta, '^{"businessId":"([^"\\]+)"')
  -- As `ledgerFieldOf` in core/events/decode.ts.
  if businessId then return eventType, key or '', (request.oldestNames and request.oldestNames[eventType] or eventType) .. ' ' .. businessId end
  if not string.find(flags, 'b') and not (meta and string.find(meta, 'businessId', 1, true)) then return eventType, key or '', '' end
end

local function columnsOf(entries)
  local ids, types, gates, fields, ordered = {}, {}, {}, {}, request.ordered
  for i = 1, #entries do
    local eventType, key, field = peek(entries[i][2])
    if not eventType then break end
    ids[i], types[i], gates[i], fields[i] = entries[i][1], eventType, ordered and gateOf(key) or '', field
  end
  return { ids = ids, types = types, gates = gates, fields = fields, entries = entries, sizes = loaded(entries) }
end

-- Moves the group back, so that the entries after the first `kept` are read again. Gives its new cursor.
local function rewind(entries, kept)
  local ids = {}
  for i = kept + 1, #entries do ids[#ids + 1] = entries[i][1] end
  acknowledge(ids)
  local read = groupInfo()['entries-read']
  local cursor = kept > 0 and entries[kept][1] or previousId(ids[1])
  redis.call('XGROUP', 'SETID', K.stream, group, cursor, 'ENTRIESREAD', read and digits(read - #ids) or -1)
  return cursor
end

local function readNew(asked)
  if request.noAck then
    return redis.call('XREADGROUP', 'GROUP', group, request.consumer, 'COUNT', asked, 'NOACK', 'STREAMS', K.stream, '>')
  end
  return redis.call('XREADGROUP', 'GROUP', group, request.consumer, 'COUNT', asked, 'STREAMS', K.stream, '>')
end

-- Reads and admits the group's next entries. Returns whether there may be more, and the new cursor if it has one.
local function fetchNew()
  local cursor, asked = nil, request.foreign and 1 or math.min(room, step)
  for _ = 1, MAX_STEPS do
    local reply = readNew(asked)
    if not reply then return false, cursor end
    local entries, roomBefore = reply[1][2], room
    local admitted, passed = admit(columnsOf(entries))
    acknowledge(passed)
    if admitted < #entries then
      wantsOffer = room > 0 or nil
      return true, rewind(entries, admitted)
    end
    cursor = entries[admitted][1]
    if #entries < asked then return false, cursor end
    if room == 0 or loadedBytes >= STEP_BYTES then break end
    asked = math.min(room == roomBefore and asked * 4 or room, step)
  end
  return true, cursor
end
