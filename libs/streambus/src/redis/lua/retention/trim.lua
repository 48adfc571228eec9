#!lua flags=allow-oom
-- Remove a stream's oldest entries that are past its limits and that no reader needs, with their index records.
-- KEYS     stream, index, meta, needs, then GroupKeys.need of each group in the request
-- ARGV[1]  JSON { maxAgeMs?, maxLength?, archived?, groups: [name] }
-- Returns  JSON { outcome: 'done' | 'more' }
--          or { outcome: 'other-groups', groups } (nothing written): name these too, so that their keys are declared
--#include lib/now
--#include lib/chunks
--#include lib/entry
--#include lib/archive
--#include consuming/lib/need

local MAX_ENTRIES, MAX_BYTES = 500, 4194304
-- Entries are loaded this many at a time, since their size is known only afterwards.
local PAGE = 25

local stream, index, meta, needs = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local request, archive = cjson.decode(ARGV[1]), readArchive(meta)
local excess = request.maxLength and redis.call('XLEN', stream) - request.maxLength or 0
local keptFromMs = request.maxAgeMs and nowMs() - request.maxAgeMs or 0

local function isPastLimits(id, place)
  return place <= excess or idMs(id) < keptFromMs
end

local function otherGroups()
  local named, others = {}, {}
  for _, group in ipairs(request.groups) do named[group] = true end
  for _, row in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
    if not named[row[2]] then others[#others + 1] = row[2] end
  end
  return others
end

-- The oldest ID that any reader needs, and that reader.
local function oldestNeed()
  local oldest, neededBy
  local function need(id, reader)
    if id and (not oldest or idBefore(id, oldest)) then oldest, neededBy = id, reader end
  end
  for i, group in ipairs(request.groups) do
    need(groupNeed(stream, group, { unpack(KEYS, 3 * i + 2, 3 * i + 4) }, archive ~= nil), 'group ' .. group)
  end
  if archive or request.archived then
    -- Projections can continue from the archive, so their needs are ignored and only the archive's counts.
    local seen = archive and nowMs() < (tonumber(redis.call('HGET', meta, 'trimUntil')) or 0)
    need(seen and nextId(archive.through) or '0-0', 'the archive')
    return oldest, neededBy
  end
  local recorded = redis.call('HGETALL', needs)
  for i = 1, #recorded, 2 do need(recorded[i + 1], recorded[i]) end
  return oldest, neededBy
end

-- Gives the entries to remove, and what ended them: 'limits', 'need' or 'budget'.
local function removable(oldest)
  local entries, bytes, from = {}, 0, '-'
  while #entries < MAX_ENTRIES and bytes < MAX_BYTES do
    local page = redis.call('XRANGE', stream, from, '+', 'COUNT', PAGE)
    for _, entry in ipairs(page) do
      if not isPastLimits(entry[1], #entries + 1) then return entries, 'limits' end
      if oldest and not idBefore(entry[1], oldest) then return entries, 'need' end
      entries[#entries + 1] = entry
      for _, text in ipairs(entry[2]) do bytes = bytes + #text end
    end
    if #page < PAGE then return entries, 'limits' end
    from = '(' .. page[PAGE][1]
  end
  return entries, 'budget'
end

-- The index fields that point at exactly these entries. Another program's entry may claim any key and version.
local function indexFieldsOf(entries)
  local candidates, expected, found = {}, {}, {}
  for _, entry in ipairs(entries) do
    local id, size = entry[1], #candidates
    local _, _, key, version = readEntry(entry[2])
    if key then
      candidates[size + 1], expected[size + 1] = version .. ':' .. key, id
      candidates[size + 2], expected[size + 2] = ':' .. key, version .. ' ' .. id
    end
  end
  for i, record in ipairs(hashValues(index, candidates)) do
    if record == expected[i] then found[#found + 1] = candidates[i] end
  end
  return found
end

-- If trimming overtakes a group, record how many entries the group has passed, so that its lag can still be computed.
local function noteLeftBehind(entries)
  local trimmed, through = unpack(redis.call('HMGET', meta, 'trimmed', 'trimmedThrough'))
  for i = 1, #request.groups do
    local cursor, passed = redis.call('HGET', KEYS[3 * i + 2], 'cursor'), 0
    if cursor and not idBefore(cursor, through or '0-0') and idBefore(cursor, entries[#entries][1]) then
      while not idBefore(cursor, entries[passed + 1][1]) do passed = passed + 1 end
      redis.call('HSET', KEYS[3 * i + 2], 'passed', digits((trimmed or 0) + passed))
    end
  end
end

local held = redis.call('HMGET', meta, 'neededBy', 'neededId')
local first = redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
local entries, ending, oldest, neededBy = {}, 'limits', nil, nil
if first and isPastLimits(first[1], 1) then
  local others = otherGroups()
  if #others > 0 then return cjson.encode({ outcome = 'other-groups', groups = others }) end
  oldest, neededBy = oldestNeed()
  entries, ending = removable(oldest)
end

if #entries > 0 then
  local last = entries[#entries][1]
  if archive then noteLeftBehind(entries) end
  callEach('HDEL', index, indexFieldsOf(entries))
  redis.call('HINCRBY', meta, 'trimmed', redis.call('XTRIM', stream, 'MINID', nextId(last)))
  redis.call('HSET', meta, 'trimmedThrough', last)
end
if ending ~= 'need' then
  if held[1] then redis.call('HDEL', meta, 'neededBy', 'neededId') end
elseif held[1] ~= neededBy or held[2] ~= oldest then
  redis.call('HSET', meta, 'neededBy', neededBy, 'neededId', oldest)
end
return ending == 'budget' and '{"outcome":"more"}' or '{"outcome":"done"}'
