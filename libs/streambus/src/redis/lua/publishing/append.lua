#!lua
-- Append a batch of publish calls to one stream. Each call is stored whole or not at all.
-- KEYS     stream, index, dedup, once, meta, this publisher's last batch
-- ARGV[1]  JSON { sequence, partitions, dedupMs, sizes: [events per call], expected: { call: version | 'any' },
--                 onces: { event: [token, ms] }, unchecked?: [call] }, with calls and events counted from 1
-- ARGV[2…] the events, as publishing/lib/append describes; or, for many, that list as one JSON array
-- Returns  JSON { outcome: 'appended', receipts: one line per event, refusals: { call: { reason, event?, actual? } } }
--          or { outcome: 'stale' | 'repartitioned' } (nothing written). A resent batch gets its first reply again.
--#include publishing/lib/append
--#include publishing/lib/batches
--#include lib/unindexed

local batch, lastBatch = cjson.decode(ARGV[1]), KEYS[6]
local turnedAway = replyWithoutWriting(batch, KEYS[5], lastBatch)
if turnedAway then return turnedAway end

local keys = { stream = KEYS[1], index = KEYS[2], dedup = KEYS[3], once = KEYS[4] }
local events, offset = ARGV, 1
if #ARGV == 2 then events, offset = cjson.decode(ARGV[2]), 0 end
local unchecked = {}
if batch.unchecked and countUnindexed(keys.stream, keys.index, KEYS[5]) > 0 then
  for _, call in ipairs(batch.unchecked) do unchecked[call] = true end
end
local append, finish = openAppender(keys, batch.dedupMs, events, offset, (#events - offset) / EVENT_WIDTH, batch.onces)
local refusals, done, conditional = {}, 0, next(batch.expected) ~= nil
for call, size in ipairs(batch.sizes) do
  local refused = append(done + 1, done + size, conditional and batch.expected[tostring(call)], unchecked[call])
  if refused then refusals[tostring(call)] = refused end
  done = done + size
end

return rememberReply(batch, lastBatch, finish(), refusals)
