--#include lib/stream-info

-- Returns how many of a stream's entries the index lacks, and how many were removed from outside the bus. The index has
-- one field per keyed entry that the bus wrote, so it lacks keyless entries and those of other programs.
local function countUnindexed(stream, index, meta)
  local info = streamInfo(stream)
  local kept = everAdded(info, meta) - (tonumber(redis.call('HGET', meta, 'trimmed')) or 0)
  return math.max(0, kept - redis.call('HLEN', index)), math.max(0, kept - info.length)
end
