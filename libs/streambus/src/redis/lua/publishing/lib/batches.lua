--#include lib/now

-- Far longer than any network holds a packet.
local REMEMBER_MS = 3600000

-- The reply for a batch that must not be written: a resend, a late one, or one dealt over the wrong partitions.
local function replyWithoutWriting(batch, meta, lastBatch)
  local lastSequence = tonumber(redis.call('HGET', lastBatch, 'sequence')) or 0
  if batch.sequence < lastSequence then return '{"outcome":"stale"}' end
  if batch.sequence == lastSequence then
    -- A write, so that a WAIT on the resender's new connection covers the first one's too.
    redis.call('PEXPIRE', lastBatch, REMEMBER_MS)
    return redis.call('HGET', lastBatch, 'reply')
  end
  -- 0 while the stream is closed: see topics/close.
  local partitions = tonumber(redis.call('HGET', meta, 'partitions'))
  if partitions and partitions ~= batch.partitions then return '{"outcome":"repartitioned"}' end
end

-- Gives a batch's reply as JSON, and keeps it: a resend, or a late copy, must come to the same.
local function remember(batch, lastBatch, result)
  local reply = cjson.encode(result)
  redis.call('HSET', lastBatch, 'sequence', digits(batch.sequence), 'reply', reply)
  redis.call('PEXPIRE', lastBatch, REMEMBER_MS)
  return reply
end
