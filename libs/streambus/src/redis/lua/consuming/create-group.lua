#!lua flags=allow-oom
-- Create a group on a stream unless it is there, and add to its list of types.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, types: { type: flags }, existed, archived?, saved?: the archive has it, savesLedger?, saga?, from?: '$' | the ID to begin after,
--                 trimmed?: entries after that are gone,
--                 formerTypes?: the list as the caller last saw it, to restore if it is gone }
-- Returns  JSON { outcome, types: { type: flags } }, where the outcome is one of
--            'present' | 'created'
--            'recreated'   it had existed, and goes on from where it was, or else from the start
--            'needs-from'  a new group without `from`, on a stream with entries over a day old; nothing written
--            'trimmed'     a new group that would lack entries; nothing written
--            'not-restored'  Redis has lost the archived stream or the saved group; nothing written
--#include consuming/lib/group
--#include consuming/lib/info

local DAY_MS = 86400000
local KEY_TYPES = {
  stream = 'stream', wake = 'stream', inbox = 'stream', recent = 'list', unsaved = 'list', cancelled = 'set', handedBack = 'set',
  waiting = 'zset', waitingGates = 'zset', due = 'zset', suspects = 'zset', stuck = 'zset', dead = 'zset',
  held = 'zset', dropped = 'zset', deadByKey = 'zset', unannounced = 'zset', lines = 'zset',
}

-- Check the key types here, once, so that no exchange fails halfway with WRONGTYPE.
for name, key in pairs(K) do
  local found = redis.call('TYPE', key).ok
  if found ~= 'none' and found ~= (KEY_TYPES[name] or 'hash') then
    return redis.error_reply('WRONGTYPE The key ' .. key .. ' holds a ' .. found)
  end
end

local info, outcome = groupInfo(), 'present'
local cursor = info and (redis.call('HGET', K.state, 'cursor') or info['last-delivered-id'])
local isLost = not info or redis.call('EXISTS', K.types) == 0
if (request.archived and not archive) or (request.saved and isLost) then return '{"outcome":"not-restored"}' end
if not info then
  local stream = redis.call('EXISTS', K.stream) == 1 and toTable(redis.call('XINFO', 'STREAM', K.stream)) or {}
  local lastId, stored, read = stream['last-generated-id'] or '0-0', redis.call('HGET', K.state, 'cursor'), -1
  local first = redis.call('HGET', K.meta, 'archivedFirst') or (stream['first-entry'] and stream['first-entry'][1])
  if stored or request.existed then
    outcome, cursor = 'recreated', stored and not idBefore(lastId, stored) and stored or '0-0'
    redis.call('HSET', K.state, 'recreatedAt', digits(now))
  elseif request.trimmed then
    return '{"outcome":"trimmed"}'
  elseif not request.from and first and idMs(first) < now - DAY_MS then
    return '{"outcome":"needs-from"}'
  else
    outcome, cursor = 'created', request.from == '$' and (archive and archive.decides and archive.through or lastId) or request.from or '0-0'
  end
  if cursor == lastId then read = digits(stream['entries-added'] or 0) end
  redis.call('XGROUP', 'CREATE', K.stream, group, cursor, 'MKSTREAM', 'ENTRIESREAD', read)
end
redis.call('HSET', K.state, 'cursor', cursor)
if request.saga then
  local pending = redis.call('XPENDING', K.stream, group, '-', '+', 1)[1]
  redis.call('HSETNX', K.state, 'routed', pending and previousId(pending[1]) or cursor)
end
if request.savesLedger and redis.call('HSETNX', K.state, 'savesLedger', 1) == 1 then changedWhole() end

-- A type's record is '<flags> <the last ID that the group had read when the type was listed>'.
local listed, types = toTable(redis.call('HGETALL', K.types)), {}
local function list(eventType, wanted)
  local flags, since = string.match(listed[eventType] or (' ' .. cursor), '^(%a*) (.+)$')
  for flag in string.gmatch(wanted, '.') do
    if not string.find(flags, flag) then flags = flags .. flag end
  end
  listed[eventType] = flags .. ' ' .. since
  redis.call('HSET', K.types, eventType, listed[eventType])
end
for eventType, flags in pairs(not next(listed) and request.formerTypes or {}) do list(eventType, flags) end
for eventType, flags in pairs(request.types) do list(eventType, flags) end
for eventType, record in pairs(listed) do types[eventType] = string.match(record, '^%a*') end
return cjson.encode({ outcome = outcome, types = types })
