--#include consuming/lib/group

-- Records that the archive has stored an offered save, and drops that save's changes from `unsaved`.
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

-- Compares the group in Redis with the archive's revision (nil for none). Returns 'same', 'absent' (from both),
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
