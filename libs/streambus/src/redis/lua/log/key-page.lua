#!lua flags=no-writes
-- Read one page of entries for each given key through the index, and optionally a command's record.
-- KEYS     stream, index, meta, dedup
-- ARGV[1]  1 (oldest first) or -1    ARGV[2]  most entries of a page    ARGV[3]  a field of dedup, or ''
-- ARGV[4…] each key, and its first version or 0 for the end to begin at
-- Returns  { pages, 1 if retention has ever lost entries of the stream or 0, entries of the stream that are not indexed,
--            entries removed from outside, the last ID that only the archive has | nil,
--            1 if it is archived and 2 if the archive decides it, or 0, the field's record | nil }.
--          A page is { the key's version, the next page's first version or 0, { { version, id, fields }, … } }, without
--          fields for an entry that was removed.
--#include lib/now
--#include lib/entry
--#include lib/unindexed
--#include lib/archive

local stream, index = KEYS[1], KEYS[2]
local step, limit = tonumber(ARGV[1]), tonumber(ARGV[2])
local pageBytes = 1048576 / ((#ARGV - 3) / 2)

local function pageOf(key, version)
  local newest, newestId = string.match(redis.call('HGET', index, ':' .. key) or '0 ', '^(%d+) (.*)$')
  newest = tonumber(newest)

  local function idOf(n)
    if n < 1 or n > newest then return false end
    return n == newest and newestId or redis.call('HGET', index, digits(n) .. ':' .. key)
  end

  -- Retention removes a key's versions from the first on, so the oldest that is left can be found by halving.
  local function oldestFrom(low)
    if idOf(low) then return low end
    local high = newest
    while low < high do
      local middle = math.floor((low + high) / 2)
      if idOf(middle) then high = middle else low = middle + 1 end
    end
    return low
  end

  if step == 1 then
    version = oldestFrom(math.max(version, 1))
  elseif version == 0 or version > newest then
    version = newest
  end

  local entries, bytes, id = {}, 0, idOf(version)
  while id and #entries < limit and bytes < pageBytes do
    local entry = redis.call('XRANGE', stream, id, id)[1]
    local fields = entry and entry[2]
    local _, data, storedKey, storedVersion, meta = readEntry(fields or {})
    -- A stream that was deleted and written again can have another entry under the ID.
    if storedKey ~= key or tonumber(storedVersion) ~= version then fields = nil end
    if fields then bytes = bytes + #data + #(meta or '') end
    entries[#entries + 1] = { version, id, fields }
    version = version + step
    id = idOf(version)
  end
  return { newest, id and version or 0, entries }
end

local archive, pages = readArchive(KEYS[3]), {}
local trimmed = archive and math.min(archive.trimmed, 1) or redis.call('HEXISTS', KEYS[3], 'trimmedThrough')
for at = 4, #ARGV, 2 do pages[#pages + 1] = pageOf(ARGV[at], tonumber(ARGV[at + 1])) end
local unindexed, removed = countUnindexed(stream, index, KEYS[3])
return { pages, trimmed, unindexed, removed, archive and archive.onlyThrough or false,
  archive and (archive.decides and 2 or 1) or 0, ARGV[3] ~= '' and redis.call('HGET', KEYS[4], ARGV[3]) }
