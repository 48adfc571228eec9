#!lua flags=allow-oom
-- Store a batch's documents, index entries and business IDs with its checkpoint, for the writer that holds the fence.
-- KEYS     generation, documents, order, seen, indexed
-- ARGV[1]  the writer's fence    ARGV[2]  the next fence    ARGV[3]  checkpoint
-- ARGV[4]  JSON { set: [id, document, …], deleted: [id], seen: [business ID, entry ID, …], added?: [index entry], removed? }
-- Returns  'committed' | 'fenced' (nothing written)
--#include lib/chunks
local generation, documents, order, seen, indexed = unpack(KEYS)
if redis.call('HGET', generation, 'fence') ~= ARGV[1] then return 'fenced' end
local batch = cjson.decode(ARGV[4])
-- A key of the wrong type fails here, before the first write.
redis.call('HLEN', documents)
redis.call('ZCARD', order)
redis.call('HLEN', seen)
redis.call('ZCARD', indexed)

local members = {}
for i = 1, #batch.set, 2 do members[i], members[i + 1] = '0', batch.set[i] end
callEach('HSET', documents, batch.set)
callEach('ZADD', order, members)
callEach('HDEL', documents, batch.deleted)
callEach('ZREM', order, batch.deleted)
local entries = {}
for i, entry in ipairs(batch.added or {}) do entries[2 * i - 1], entries[2 * i] = '0', entry end
callEach('ZREM', indexed, batch.removed or {})
callEach('ZADD', indexed, entries)
callEach('HSET', seen, batch.seen)
redis.call('HSET', generation, 'fence', ARGV[2], 'checkpoint', ARGV[3])
return 'committed'
