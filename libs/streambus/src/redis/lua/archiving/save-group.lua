#!lua flags=allow-oom
-- Return the next part of a group's changes since the revision in the archive. The last part carries the group's
-- position, and all the parts together describe the group at the moment of that last part.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, stored?: the archive's revision, random, record?, whole?: save it all if the archive is behind,
--                 next?: as the last part gave it }
-- Returns  JSON { outcome: 'part', rows, next } | { outcome: 'last', rows, place, revision, whole }, where the rows are names,
--          each with its value or false; or { outcome: 'unchanged' | 'moved' (begin again) }, or as `compareRevision` gives it
--#include archiving/lib/revision
--#include archiving/lib/rows
--#include consuming/lib/running
--#include consuming/lib/info

local PART = 500
-- These fields of the group's state are not saved, since they mean nothing on another server.
local PASSING = { 'wakeId', 'strays', 'heldUntil', 'passed', 'ledgerSweep', 'recreatedAt', 'alone', 'clock' }

local function outcome(name) return cjson.encode({ outcome = name }) end

-- As a GroupPlace (redis/archiving/group-restore.ts).
local function readPlace()
  local state, running = toTable(redis.call('HGETALL', K.state)), {}
  for _, field in ipairs(PASSING) do state[field] = nil end
  for i, entry in ipairs(runningEntries()) do running[i] = { entry[1], waitingGate(entry[2], entry[1]), entry[3] } end
  local cancelled = redis.call('SMEMBERS', K.cancelled)
  return cjson.encode({
    state = state, types = toTable(redis.call('HGETALL', K.types)),
    running = running[1] and running, cancelled = cancelled[1] and cancelled,
  })
end

local function membersAfter(key, after)
  local members = redis.call('ZRANGEBYLEX', key, after and '(' .. after or '-', '+', 'LIMIT', 0, PART)
  return members, members[PART]
end

-- For a full save. Each function returns the next row names of one kind, and a cursor if more may follow.
local listers = {
  { 'w', function(after) return membersAfter(K.waiting, after) end },
  { 'd', function(after)
    local members, last = membersAfter(K.dead, after)
    for i, member in ipairs(members) do members[i] = fromSortable(member) end
    return members, last
  end },
  { 's', function(after)
    local ids = {}
    for i, row in ipairs(redis.call('XPENDING', K.stream, group, after and '(' .. after or '-', '+', PART, STRAYS)) do ids[i] = row[1] end
    return ids, ids[PART]
  end },
  { 'x', function() return redis.call('ZRANGE', K.dropped, 0, -1) end },
  { 'l', function(after)
    local fields, part = {}, savesLedger() and redis.call('HSCAN', K.ledger, after or '0', 'COUNT', PART) or { '0', {} }
    for i = 1, #part[2], 2 do fields[#fields + 1] = part[2][i] end
    return fields, part[1] ~= '0' and part[1] or nil
  end },
}

if not archive then return outcome('absent') end
local step = request.next
if step then
  -- Continue only if the stored offer names the previous step: then this is the same server, and no other save has won.
  local removed = tonumber(redis.call('HGET', K.saving, 'removed')) or 0
  if redis.call('HGET', K.saving, 'offer ' .. step.revision) ~= 'step ' .. step.count or removed > step.listed then return outcome('moved') end
else
  local standing = compareRevision(request.stored)
  if standing == 'archive-behind' and request.whole then
    if redis.call('LINDEX', K.unsaved, 0) ~= EVERY_ROW then changedWhole() end
  elseif standing ~= 'same' then
    return outcome(standing)
  end
  local count = math.max(countOf(request.stored), countOf(redis.call('HGET', K.saving, 'saved'))) + 1
  local whole = redis.call('LINDEX', K.unsaved, 0) == EVERY_ROW
  step = {
    revision = digits(count) .. ' ' .. request.random, count = 0, whole = whole, lister = whole and 1 or #listers + 1,
    listed = unsavedEnd() - redis.call('LLEN', K.unsaved),
  }
end

local rows, isLast = {}, false
local function add(kind, name)
  if readRow[kind] then rows[#rows + 1] = { kind .. name, readRow[kind](name) } end
end
if listers[step.lister] then
  local kind, list = unpack(listers[step.lister])
  local names, cursor = list(step.cursor)
  for _, name in ipairs(names) do add(kind, name) end
  step.lister, step.cursor = step.lister + (cursor and 0 or 1), cursor
else
  local from = step.listed - (unsavedEnd() - redis.call('LLEN', K.unsaved))
  -- Each step takes more, so that the save catches up with a group that goes on changing.
  local names, seen = redis.call('LRANGE', K.unsaved, from, from + math.min(PART * (step.count + 1), 10 * PART) - 1), {}
  for _, name in ipairs(names) do
    if not seen[name] then add(string.sub(name, 1, 1), string.sub(name, 2)) end
    seen[name] = true
  end
  step.listed = step.listed + #names
  isLast = step.listed == unsavedEnd()
end

step.count = step.count + 1
if not isLast then
  redis.call('HSET', K.saving, 'offer ' .. step.revision, 'step ' .. step.count)
  return cjson.encode({ outcome = 'part', rows = rows[1] and rows, next = step })
end
local place = readPlace()
local digest = redis.sha1hex(place .. (request.record or ''))
if redis.call('EXISTS', K.unsaved) == 0 and redis.call('HGET', K.saving, 'savedPlace') == digest then return outcome('unchanged') end
redis.call('HSET', K.saving, 'offer ' .. step.revision, digits(step.listed) .. ' ' .. digest)
return cjson.encode({ outcome = 'last', rows = rows[1] and rows, place = place, revision = step.revision, whole = step.whole })
