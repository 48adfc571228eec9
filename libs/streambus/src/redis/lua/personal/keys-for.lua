#!lua
-- Give each subject the offered key, unless it has one.
-- KEYS[1]  the keys
-- ARGV     per subject: itself, the offered ID, and the offered secret
-- Returns  per subject: the ID and the record of its key
local found = {}
for at = 1, #ARGV, 3 do
  local subject = ARGV[at]
  local id = redis.call('HGET', KEYS[1], 'subject ' .. subject)
  local record = id and redis.call('HGET', KEYS[1], 'key ' .. id)
  if not id then
    id, record = ARGV[at + 1], ARGV[at + 2] .. ' ' .. subject
    redis.call('HSET', KEYS[1], 'subject ' .. subject, id, 'key ' .. id, record)
  end
  found[#found + 1], found[#found + 2] = id, record
end
return found
