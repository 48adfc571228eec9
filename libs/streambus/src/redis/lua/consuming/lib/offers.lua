--#include consuming/lib/admit

-- An offer is entries that the caller has read itself, as columns, with their `source`. Those from the stream or the
-- archive are all the entries after the ID `after`, up to `through`.

-- The place of the first offered entry after the cursor, or nil if the offer does not go on from there.
local function placeAfter(offer, cursor)
  if idBefore(cursor, offer.after) or not idBefore(cursor, offer.through) then return nil end
  local at = 1
  while offer.ids[at] and not idBefore(cursor, offer.ids[at]) do at = at + 1 end
  return at
end

-- Gives how many entries it has admitted, and the cursor after them.
local function admitOffer(offer, first, cursor)
  local admitted = admit(offer, first)
  if first + admitted > #offer.ids then return admitted, offer.through end
  return admitted, admitted > 0 and offer.ids[first + admitted - 1] or cursor
end

-- Leaves the group as XREADGROUP would. Gives the new cursor, or nil if the offer is stale.
local function takeFromStream(offer)
  local info = groupInfo()
  local first, before = placeAfter(offer, info['last-delivered-id']), delivered
  local stream = first and toTable(redis.call('XINFO', 'STREAM', K.stream))
  if not first or idBefore(stream['last-generated-id'], offer.through) then return nil end
  local admitted, cursor = admitOffer(offer, first, info['last-delivered-id'])
  if delivered > before and not request.noAck then
    claim(request.consumer, { unpack(batchIds, before + 1) }, 'FORCE', 'RETRYCOUNT', 1, 'JUSTID')
  end
  local read = cursor == stream['last-generated-id'] and stream['entries-added']
    or info.lag and stream['entries-added'] - info.lag + admitted
  redis.call('XGROUP', 'SETID', K.stream, group, cursor, 'ENTRIESREAD', read and digits(read) or -1)
  return cursor
end

-- Likewise for a group whose next entries only the archive has.
local function takeFromArchive(offer, cursor)
  local first = placeAfter(offer, cursor)
  if not first then return nil end
  local admitted, reached = admitOffer(offer, first, cursor)
  local passed = tonumber(redis.call('HGET', K.state, 'passed')) or (cursor == '0-0' and archive.trimmed) or groupInfo()['entries-read']
  local read = reached == archive.onlyThrough and redis.call('HGET', K.meta, 'trimmed')
  if passed and not read then redis.call('HSET', K.state, 'passed', digits(passed + admitted)) else redis.call('HDEL', K.state, 'passed') end
  redis.call('XGROUP', 'SETID', K.stream, group, reached, 'ENTRIESREAD', read or -1)
  return reached
end

-- Gives the oldest strays their place in `waiting`, as far as they are the offered ones. Returns whether any are left.
local function adoptStrays(offer)
  local strays = redis.call('XPENDING', K.stream, group, '-', '+', offer and #offer.ids + 1 or 1, STRAYS)
  local gates, fields = place(offer or { types = {} }, 1)
  local waiting, hadWaiting, adopted = {}, {}, {}
  for i, gate in ipairs(gates) do
    local id = offer.ids[i]
    if not strays[i] or strays[i][1] ~= id then break end
    adopted[i] = id
    if listed[offer.types[i]] then
      waiting[#waiting + 1] = { id, waitingGate(gate, id), fields[i] }
      hadWaiting[#waiting] = redis.call('ZSCORE', K.blocked, waiting[#waiting][2])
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
  if #adopted < #strays then return true end
  redis.call('HDEL', K.state, 'strays')
  return false
end
