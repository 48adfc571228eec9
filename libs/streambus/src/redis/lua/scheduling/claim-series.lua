#!lua flags=allow-oom
-- Claim the recurring events that are due, by postponing their turn so that no other process takes them.
-- KEYS     series, their turns
-- ARGV     the time; their new turn; how many at most
-- Returns  name, record, name, record, ..., earliest first
local claimed = {}
for _, name in ipairs(redis.call('ZRANGE', KEYS[2], '-inf', ARGV[1], 'BYSCORE', 'LIMIT', 0, ARGV[3])) do
  local record = redis.call('HGET', KEYS[1], name)
  if record then
    redis.call('ZADD', KEYS[2], ARGV[2], name)
    claimed[#claimed + 1] = name
    claimed[#claimed + 1] = record
  else
    redis.call('ZREM', KEYS[2], name)
  end
end
return claimed
