--#include lib/stream-info

-- Gives how many entries of a stream the index lacks, and how many were removed from outside the bus. The first are those
-- without a key and those of other programs, since the index has one field for each keyed entry that the bus wrote.
local function countUnindexed(stream, index, meta)
  local info = streamInfo(stream)
  local kept = info['entries-added'] - (tonumber(redis.call('HGET', meta, 'trimmed')) or 0)
  return math.max(0, kept - redis.call('HLEN', index)), math.max(0, kept - info.length)
end
