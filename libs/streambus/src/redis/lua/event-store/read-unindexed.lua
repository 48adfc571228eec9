#!lua flags=no-writes
-- Read on in a stream, and give the entries that its index lacks.
-- KEYS     stream, index, meta
-- ARGV[1]  the ID to read after
-- Returns  { the last ID read, 1 if more may follow or else 0, how many the index lacks in all, { entry, … } }
--#include lib/entry
--#include lib/unindexed
local MAX_ENTRIES, MAX_BYTES, STEP = 1000, 2097152, 50
local stream, index, after = KEYS[1], KEYS[2], ARGV[1]
local total = countUnindexed(stream, index, KEYS[3])
local found, read, bytes, more = {}, 0, 0, total > 0

local function isIndexed(id, key, version)
  if not key then return false end
  local earlier, last = unpack(redis.call('HMGET', index, version .. ':' .. key, ':' .. key))
  return earlier == id or last == version .. ' ' .. id
end

while more and read < MAX_ENTRIES and bytes < MAX_BYTES do
  local entries = redis.call('XRANGE', stream, '(' .. after, '+', 'COUNT', STEP)
  for _, entry in ipairs(entries) do
    local _, _, key, version = readEntry(entry[2])
    if not isIndexed(entry[1], key, version) then found[#found + 1] = entry end
    for _, text in ipairs(entry[2]) do bytes = bytes + #text end
    after = entry[1]
  end
  read, more = read + #entries, #entries == STEP
end
return { after, more and 1 or 0, total, found }
