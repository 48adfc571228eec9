#!lua flags=allow-oom
-- Say whether an operator's change to a group has reached the archive, and remove the change's mark once it has.
-- KEYS     the group's saving
-- ARGV[1]  the mark, or 'latest' for that of the latest change, which stays    ARGV[2]  '1' to forget it in any case
-- Returns  'saved' | 'unsaved' | 'lost'
local listed, savedEnd = unpack(redis.call('HMGET', KEYS[1], 'mark ' .. ARGV[1], 'savedEnd'))
if not listed then return 'lost' end
local saved = tonumber(listed) <= (tonumber(savedEnd) or 0)
if ARGV[1] ~= 'latest' and (saved or ARGV[2] == '1') then redis.call('HDEL', KEYS[1], 'mark ' .. ARGV[1]) end
return saved and 'saved' or 'unsaved'
