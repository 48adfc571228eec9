--#include consuming/lib/admit

-- An offer is entries that the caller has read itself, as columns, with their `source`. Those from the stream or the
-- archive are all the entries after the ID `after`, up to `through`.

-- The places in the batch of the first and last entries that were offered. Their bodies are with the caller.
local offered
local offerLength = request.offer and #request.offer.ids

-- Drops the entries up to the cursor from an offer. Returns false if it does not go on from there.
local function resume(offer, cursor)
  if idBefore(cursor, offer.after) or not idBefore(cursor, offer.through) then return false end
  local first = 1
  while offer.ids[first] and not idBefore(cursor, offer.ids[first]) do first = first + 1 end
  for _, column in ipairs(first > 1 and { 'ids', 'types', 'gates', 'fields' } or {}) do
    offer[column] = { unpack(offer[column], first) }
  end
  return true
end

-- Gives how many entries it has admitted, and the cursor after them.
local function admitOffer(offer, cursor)
  local before, admitted = delivered, admit(offer)
  offered = { before + 1, delivered }
  return admitted, admitted == #offer.ids and offer.through or offer.ids[admitted] or cursor
end

-- Leaves the group as XREADGROUP would. Gives the new cursor, or nil if the offer is stale.
local function takeFromStream(offer)
  local info = groupInfo()
  local stream = resume(offer, info['last-delivered-id']) and toTable(redis.call('XINFO', 'STREAM', K.stream))
  if not stream or idBefore(stream['last-generated-id'], offer.through) then return nil end
  local admitted, cursor = admitOffer(offer, info['last-delivered-id'])
  if delivered >= offered[1] and not request.noAck then
    claim(request.consumer, { unpack(batchIds, offered[1]) }, 'FORCE', 'RETRYCOUNT', 1, 'JUSTID')
  end
  local read = cursor == stream['last-generated-id'] and stream['entries-added']
    or info.lag and stream['entries-added'] - info.lag + admitted
  redis.call('XGROUP', 'SETID', K.stream, group, cursor, 'ENTRIESREAD', read and digits(read) or -1)
  return cursor
end

-- Likewise for a group whose next entries only the archive has.
local function takeFromArchive(offer, cursor)
  if not resume(offer, cursor) then return nil end
  local admitted, reached = admitOffer(offer, cursor)
  local passed = tonumber(redis.call('HGET', K.state, 'passed')) or (cursor == '0-0' and archive.trimmed) or groupInfo()['entries-read']
  local read = reached == archive.onlyThrough and redis.call('HGET', K.meta, 'trimmed')
  if passed and not read then redis.call('HSET', K.state, 'passed', digits(passed + admitted)) else redis.call('HDEL', K.state, 'passed') end
  redis.call('XGROUP', 'SETID', K.stream, group, reached, 'ENTRIESREAD', read or -1)
  return reached
end

-- Gives the oldest strays their place in `waiting`, as far as they are the offered ones. Returns whether any are left.
local function adoptStrays(offer)
  local strays = redis.call('XPENDING', K.stream, group, '-', '+', offer and #offer.ids + 1 or 1, STRAYS)
  local waiting, hadWaiting, adopted = {}, {}, {}
  for i, id in ipairs(offer and offer.ids or {}) do
    if not strays[i] or strays[i][1] ~= id or isStuckAt(offer, i) then break end
    adopted[i] = id
    changed('s', id)
    if flagsOf[offer.types[i]] then
      waiting[#waiting + 1] = { id, waitingGate(offer.gates[i], id), request.ledgerMs and offer.fields[i] or '' }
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
  if #adopted < #strays then return true end
  redis.call('HDEL', K.state, 'strays')
  return false
end
