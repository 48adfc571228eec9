#!lua flags=no-writes
-- Count the keys that wait in each tenant's line on one stream, for a limited number of lines.
-- KEYS[1]  lines
-- ARGV[1]  the most lines to look at
-- Returns  { { tenant as JSON, keys }, … }
local rows, from = {}, '-'
while #rows < tonumber(ARGV[1]) do
  local member = redis.call('ZRANGEBYLEX', KEYS[1], from, '+', 'LIMIT', 0, 1)[1]
  if not member then break end
  local tenant = string.match(member, '^%Z*')
  from = '(' .. tenant .. '\1'
  rows[#rows + 1] = { tenant, redis.call('ZLEXCOUNT', KEYS[1], '[' .. tenant .. '\0', from) }
end
return rows
