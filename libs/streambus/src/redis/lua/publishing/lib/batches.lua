--#include lib/now

-- Far longer than any network holds a packet.
local REMEMBER_MS = 3600000

-- The reply for a batch that must not be written: a resend, a stale batch, or one routed by an old partition count.
local function replyWithoutWriting(batch, meta, lastBatch)
  local lastSequence = tonumber(redis.call('HGET', lastBatch, 'sequence')) or 0
  if batch.sequence < lastSequence then return '{"outcome":"stale"}' end
  if batch.sequence == lastSequence then
    -- This is a write, so that a WAIT on the resender's new connection also covers the original batch.
    redis.call('PEXPIRE', lastBatch, REMEMBER_MS)
    return redis.call('HGET', lastBatch, 'reply')
  end
  -- 0 while the stream is closed: see topics/close.
  local partitions = tonumber(redis.call('HGET', meta, 'partitions'))
  if partitions and partitions ~= batch.partitions then return '{"outcome":"repartitioned"}' end
end

-- Returns a batch's reply as JSON, and stores it: a resend or a delayed copy must get the same reply.
local function remember(batch, lastBatch, result)
  local reply = cjson.encode(result)
  redis.call('HSET', lastBatch, 'sequence', digits(batch.sequence), 'reply', reply)
  redis.call('PEXPIRE', lastBatch, REMEMBER_MS)
  return reply
end
