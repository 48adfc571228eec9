--#include consuming/lib/fetch-waiting
--#include consuming/lib/fetch-new
--#include consuming/lib/offers
--#include archiving/lib/committed

local function isBehindRedis(cursor)
  return archive and archive.onlyThrough and idBefore(cursor, archive.onlyThrough)
end

local function offerFrom(source)
  return request.offer and request.offer.source == source and request.offer or nil
end

-- Returns whether there may be more, and the new cursor if it has one.
local function fetchUnread(cursor)
  if isBehindRedis(cursor) then
    local reached = offerFrom('archive') and takeFromArchive(request.offer, cursor)
    return reached ~= nil, reached
  end
  local hasForeign = archive and archive.decides and redis.call('XRANGE', K.stream, '(' .. archive.through, '+', 'COUNT', 1)[1]
  if hasForeign and not setAside(K.stream, K.meta, K.inbox, archive) then return true end
  local reached = offerFrom('stream') and takeFromStream(request.offer)
  if reached and (room == 0 or stuckAt or request.offer.more) then return true, reached end
  local more, further = fetchNew()
  return more, further or reached
end

-- Fills the batch: waiting entries up to their share, then new ones, then more waiting ones. Gives how many of them were
-- waiting first, and tells the rest in `status`.
local function fetch(status, hasStrays)
  status.strays = hasStrays and adoptStrays(offerFrom('strays')) or nil
  -- New entries wait for the strays, so nothing may use up the room that brings the consumer back for them.
  if status.strays and not stuckAt then
    status.more = true
    return 0
  end
  local more, shared = fetchWaiting(status.cursor)
  local waited = delivered
  if room > 0 and not status.strays then
    local moreNew, cursor = fetchUnread(status.cursor)
    moreNew = moreNew and not stuckAt
    more, status.newWaits = more or moreNew, moreNew and delivered > waited
    if cursor then redis.call('HSET', K.state, 'cursor', cursor) end
    status.from, status.cursor = status.cursor, cursor or status.cursor
  end
  if shared and not status.newWaits then takeDue() end
  status.more, status.step = more or (room == 0 and not stuckAt), loadedBytes and step
  status.wantsOffer, status.stuckAt, status.contended, status.offered = wantsOffer, stuckAt, contended, offered
  return waited
end
