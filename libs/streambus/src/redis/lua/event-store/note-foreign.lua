#!lua flags=allow-oom
-- Record other programs' entries, and how far their stream has been searched.
-- KEYS[1]  the records
-- ARGV[1]  the search's place as it was read, or '' to begin anew    ARGV[2]  its new place    ARGV[3]  JSON [field, ID, …]
-- Returns  'noted' | 'moved' (another search has come between; nothing written)
--#include lib/chunks
if ARGV[1] == '' then
  redis.call('UNLINK', KEYS[1])
elseif redis.call('HGET', KEYS[1], 'place') ~= ARGV[1] then
  return 'moved'
end
callEach('HSET', KEYS[1], cjson.decode(ARGV[3]))
redis.call('HSET', KEYS[1], 'place', ARGV[2])
return 'noted'
