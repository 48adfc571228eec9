#!lua flags=allow-oom
-- Add entries that the archive has committed, with their index and dedup records. Entries already in Redis are skipped.
-- KEYS     stream, index, dedup, once, meta, inbox
-- ARGV[1]  JSON { after: the ID before the first, before: how many the archive had by then, entries, dedups, texts? }
-- ARGV[2]  as lib/texts takes them: ID, type, data, key, version and meta of each entry, or with '' for its type all its
--          fields as JSON in place of its data. Then `dedups` fields and records for the dedup hash, and the rest for `once`.
-- Returns  'copied' | 'again' (call again) | 'behind' (it lacks earlier ones) | 'diverged' (it has others in their place)
--#include lib/entry
--#include lib/texts
--#include archiving/lib/committed

local WIDTH = 6
-- Trimming is allowed only this long after the last contact with the archive, which may go back to an older backup.
local TRIM_FOR_MS = 5000
local stream, index, meta = KEYS[1], KEYS[2], KEYS[5]
local request, archive = cjson.decode(ARGV[1]), readArchive(meta)
if not archive or not archive.decides or idBefore(archive.through, request.after) then return 'behind' end
local info = streamInfo(stream)
if not isIntact(archive, info) then return 'behind' end
if info['last-generated-id'] ~= archive.through and not setAside(stream, meta, KEYS[6], archive) then return 'again' end

local texts, size = readTexts(ARGV[2], request.texts), request.entries * WIDTH
local start, lastId = 0, texts[size - WIDTH + 1]
if archive.through ~= request.after then
  repeat start = start + WIDTH until start == size or texts[start - WIDTH + 1] == archive.through
  local has = start < size or not idBefore(archive.onlyThrough or '0-0', lastId) or redis.call('XRANGE', stream, lastId, lastId)[1]
  if not has then return 'diverged' end
end

-- By key: the index record of its last event, or false if there is none.
local heads, asked, indexWrites = {}, {}, {}
for at = start, size - 1, WIDTH do
  local key = texts[at + 4]
  if key ~= '' and heads[key] == nil then
    heads[key] = false
    if texts[at + 5] ~= '1' then asked[#asked + 1] = ':' .. key end
  end
end
for i, head in ipairs(hashValues(index, asked)) do heads[string.sub(asked[i], 2)] = head end
for at = start, size - 1, WIDTH do
  local id, key, version = texts[at + 1], texts[at + 4], texts[at + 5]
  if texts[at + 2] == '' then
    redis.call('XADD', stream, id, unpack(cjson.decode(texts[at + 3])))
  else
    addEntry(stream, id, texts[at + 2], texts[at + 3], key, version, texts[at + 6])
  end
  if key ~= '' then
    if heads[key] then
      local written, earlierVersion, earlierId = #indexWrites, string.match(heads[key], '^(%d+) (.+)$')
      indexWrites[written + 1], indexWrites[written + 2] = earlierVersion .. ':' .. key, earlierId
    end
    heads[key] = version .. ' ' .. id
  end
end
for key, head in pairs(heads) do
  local written = #indexWrites
  indexWrites[written + 1], indexWrites[written + 2] = ':' .. key, head
end
callEach('HSET', index, indexWrites)
callEach('HSET', KEYS[3], texts, size + 1, size + 2 * request.dedups)
callEach('HSET', KEYS[4], texts, size + 2 * request.dedups + 1)
if start < size then
  redis.call('HSET', meta, 'archivedThrough', lastId, 'archivedEvents', digits(request.before + request.entries),
    'committedAdded', digits(archive.added + (size - start) / WIDTH), 'trimUntil', digits(nowMs() + TRIM_FOR_MS))
  if request.before == 0 then redis.call('HSET', meta, 'archivedFirst', texts[1]) end
end
return 'copied'
