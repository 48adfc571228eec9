--#include consuming/lib/group

-- Each save of a group has a revision, '<count of saves> <random>'. `saving` has the last that the archive is known to have
-- taken as `saved`, and each that has been offered since.
local function countOf(revision)
  return tonumber(string.match(revision or '0', '^%d+'))
end

-- Takes note that the archive has an offered save, and forgets the changes that it held.
local function confirm(revision, offer)
  local listed, place = string.match(offer, '^(%d+) (.+)$')
  local removed = tonumber(redis.call('HGET', K.saving, 'removed')) or 0
  if listed - removed > 0 then
    redis.call('LTRIM', K.unsaved, listed - removed, -1)
    redis.call('HSET', K.saving, 'removed', listed)
  end
  for _, field in ipairs(redis.call('HKEYS', K.saving)) do
    local other = string.match(field, '^offer (.+)')
    if other and countOf(other) <= countOf(revision) then redis.call('HDEL', K.saving, field) end
  end
  redis.call('HSET', K.saving, 'saved', revision, 'savedEnd', listed, 'savedPlace', place)
end

-- How the group in Redis stands to the revision that the archive has, which is nil for none: 'same', 'absent' from both,
-- 'redis-behind' or 'archive-behind'.
local function compareRevision(stored)
  if not groupExists() or redis.call('EXISTS', K.types) == 0 then return stored and 'redis-behind' or 'absent' end
  local saved, offer = unpack(redis.call('HMGET', K.saving, 'saved', 'offer ' .. (stored or '')))
  if offer and string.find(offer, '^%d') then
    confirm(stored, offer)
    return 'same'
  end
  if saved and saved == stored then return 'same' end
  return countOf(stored) > 0 and countOf(stored) >= countOf(saved) and 'redis-behind' or 'archive-behind'
end
