#!lua flags=no-writes
-- Say whether this same server has been compared with the archive and has saved the group, so that it cannot be behind.
-- KEYS     meta, the group's saving
-- Returns  1 | 0
--#include archiving/lib/server
local server = serverId()
return server ~= 'unknown' and redis.call('HGET', KEYS[1], 'verifiedOn') == server and redis.call('HEXISTS', KEYS[2], 'saved') or 0
