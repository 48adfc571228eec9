-- Gives how many entries of a stream the index lacks, and how many were removed from outside the bus. The first are those
-- without a key and those of other programs, since the index has one field for each keyed entry that the bus wrote.
local function countUnindexed(stream, index, meta)
  if redis.call('EXISTS', stream) == 0 then return 0, 0 end
  local info, added, length = redis.call('XINFO', 'STREAM', stream), 0, 0
  for i = 1, #info, 2 do
    if info[i] == 'entries-added' then added = info[i + 1] elseif info[i] == 'length' then length = info[i + 1] end
  end
  local kept = added - (tonumber(redis.call('HGET', meta, 'trimmed')) or 0)
  return math.max(0, kept - redis.call('HLEN', index)), math.max(0, kept - length)
end
