#!lua flags=no-writes
-- Read a group's figures on one stream.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, row?: its row of an XINFO GROUPS that the caller has just read for all groups }
-- Returns  JSON: a StreamFigures (redis/control/replies.ts)
--#include consuming/lib/group
--#include consuming/lib/info

-- Where Redis may not know the lag, the script counts entries itself, up to these limits.
local MOST_COUNTED, MOST_BYTES, PAGE = 2000, 4194304, 50

local function countAfter(cursor)
  local counted, bytes = 0, 0
  while counted < MOST_COUNTED and bytes < MOST_BYTES do
    local entries = redis.call('XRANGE', K.stream, '(' .. cursor, '+', 'COUNT', PAGE)
    counted = counted + #entries
    if #entries < PAGE then return counted, true end
    for _, entry in ipairs(entries) do
      for _, text in ipairs(entry[2]) do bytes = bytes + #text end
    end
    cursor = entries[PAGE][1]
  end
  return counted, false
end

local state = toTable(redis.call('HGETALL', K.state))
local info = request.row and request.row['last-delivered-id'] == state.cursor and groupExists() and request.row or groupInfo()
local cursor = info and info['last-delivered-id'] or state.cursor or '0-0'
local unread = redis.call('XRANGE', K.stream, '(' .. cursor, '+', 'COUNT', 1)[1]
local lag, lagExact = unread and info and info.lag or 0, true
-- Before 7.4, a restart from the append-only file or a failover loses the count of entries read, and so inflates the lag.
if unread and (lag == 0 or redis.REDIS_VERSION_NUM < 0x00070400) then
  local counted, whole = countAfter(cursor)
  lag, lagExact = whole and counted or math.max(lag, counted), whole
end

local unreadId = unread and unread[1]
if archive and archive.onlyThrough and idBefore(cursor, archive.onlyThrough) then
  local passed = tonumber(state.passed) or (cursor == '0-0' and archive.trimmed) or tonumber(info and info['entries-read'])
  local trimmed, first = unpack(redis.call('HMGET', K.meta, 'trimmed', 'archivedFirst'))
  lag, lagExact = redis.call('XLEN', K.stream) + math.max(1, trimmed - (passed or trimmed)), passed and true or false
  unreadId = first and idBefore(cursor, first) and first or cursor
end

local pending = info and redis.call('XPENDING', K.stream, group) or { 0 }
local pendingOf, members = {}, {}
for _, row in ipairs(pending[4] or {}) do pendingOf[row[1]] = tonumber(row[2]) end
for name, record in pairs(toTable(redis.call('HGETALL', K.consumers))) do
  members[name] = { pending = pendingOf[name] or 0, leaseLeftMs = string.match(record, '%d+$') - now }
end

local waitingSince = tonumber(redis.call('ZRANGE', K.waitingGates, 0, 0, 'WITHSCORES')[2])
local oldestReady = math.min(now, unreadId and idMs(unreadId) or now, pending[2] and idMs(pending[2]) or now)

local firstDead = redis.call('ZRANGE', K.dead, 0, 0)[1]

return cjson.encode({
  state = state,
  types = toTable(redis.call('HGETALL', K.types)),
  members = members,
  lag = lag,
  lagExact = lagExact,
  pending = pending[1] + redis.call('HLEN', K.lent),
  -- A handed-back entry is both pending and waiting, and counts only as pending.
  waiting = math.max(0, redis.call('ZCARD', K.waiting) - redis.call('SCARD', K.handedBack)),
  dead = redis.call('ZCARD', K.dead),
  heldKeys = redis.call('ZCARD', K.held),
  stuckKeys = redis.call('ZCARD', K.stuck),
  oldestAgeMs = now - math.min(oldestReady, waitingSince or now),
  oldestReadyAgeMs = now - oldestReady,
  oldestDeadAgeMs = firstDead and math.max(0, now - idMs(fromSortable(firstDead))) or 0,
})
