#!lua
-- Give each subject the offered key, unless it has one.
-- KEYS[1]  the keys
-- ARGV[1]  '1' if a WAIT follows
-- ARGV     then per subject: itself, the offered ID, and the offered secret
-- Returns  per subject: the ID and the record of its key | 'moved' (nothing written)
if redis.call('HEXISTS', KEYS[1], 'movedTo') == 1 then return 'moved' end
local found = {}
for at = 2, #ARGV, 3 do
  local subject = ARGV[at]
  local id = redis.call('HGET', KEYS[1], 'subject ' .. subject)
  local record = id and redis.call('HGET', KEYS[1], 'key ' .. id)
  if not id then
    id, record = ARGV[at + 1], ARGV[at + 2] .. ' ' .. subject
    redis.call('HSET', KEYS[1], 'subject ' .. subject, id, 'key ' .. id, record)
  elseif at == 2 and ARGV[1] == '1' then
    -- Another connection may have written these keys without confirmation. WAIT covers only what precedes this
    -- connection's last write, so write something.
    redis.call('HSET', KEYS[1], 'subject ' .. subject, id)
  end
  found[#found + 1], found[#found + 2] = id, record
end
return found
