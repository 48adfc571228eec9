#!lua flags=allow-oom
-- Become a generation's only writer.
-- KEYS     generation, documents
-- ARGV[1]  the new fence
-- Returns  { checkpoint, number of documents }, or nil if there is no such generation (nothing written)
local checkpoint = redis.call('HGET', KEYS[1], 'checkpoint')
if not checkpoint then return nil end
local documents = redis.call('HLEN', KEYS[2])
redis.call('HSET', KEYS[1], 'fence', ARGV[1])
return { checkpoint, documents }
