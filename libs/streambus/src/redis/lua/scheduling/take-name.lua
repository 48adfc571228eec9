#!lua
-- Point a name at a schedule, unless it points at a schedule in another stream that the caller has yet to cancel.
-- KEYS     the name's key
-- ARGV     the ID that the caller has cancelled, or ''; the new ID; how long to keep it, in ms
-- Returns  the new ID once the name leads to its stream, or else the ID to cancel first
--#include lib/ids

local cancelled, new = ARGV[1], ARGV[2]
local current = redis.call('GET', KEYS[1]) or cancelled
local stream, id = string.match(current, '^(.+)@(.+)$')
local newStream, newId = string.match(new, '^(.+)@(.+)$')
if stream ~= newStream and current ~= cancelled then return current end
-- Within one stream the later schedule has replaced the earlier, whichever caller comes here first.
if stream ~= newStream or idBefore(id, newId) then redis.call('SET', KEYS[1], new, 'PX', ARGV[3]) end
return new
