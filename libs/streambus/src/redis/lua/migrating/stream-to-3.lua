#!lua flags=allow-oom
-- Give a stream's keys and fields their names of format 3.
-- KEYS     index, recent index, meta
-- Returns  nothing
local index, recentIndex, meta = KEYS[1], KEYS[2], KEYS[3]
-- An archived stream had a string here, and its index under another name.
if redis.call('TYPE', index).ok == 'string' then redis.call('DEL', index) end
if redis.call('EXISTS', recentIndex) == 1 then redis.call('RENAME', recentIndex, index) end

redis.call('HDEL', meta, 'archiver', 'behind')

local reader, id = unpack(redis.call('HMGET', meta, 'heldBy', 'heldAt'))
if reader then
  redis.call('HSET', meta, 'neededBy', reader, 'neededId', id)
  redis.call('HDEL', meta, 'heldBy', 'heldAt')
end
