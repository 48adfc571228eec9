#!lua flags=no-writes
-- Read the IDs that follow a position in one of a saga's lists.
-- KEYS[1]  the list
-- ARGV     the position's time and ID, the latest time, how many
-- Returns  each ID and its time

-- Compares by bytes, as the sorted set does. Lua's own string order follows the server's locale.
local function isBefore(a, b)
  for at = 1, math.min(#a, #b) do
    if string.byte(a, at) ~= string.byte(b, at) then return string.byte(a, at) < string.byte(b, at) end
  end
  return #a < #b
end

local list, ms, id = KEYS[1], ARGV[1], ARGV[2]
local first, last = redis.call('ZCOUNT', list, '-inf', '(' .. ms), redis.call('ZCOUNT', list, '-inf', ms)
-- The position's own ID may be gone, so binary-search for its rank among the IDs with the same time.
while first < last do
  local middle = math.floor((first + last) / 2)
  if isBefore(id, redis.call('ZRANGE', list, middle, middle)[1]) then last = middle else first = middle + 1 end
end
local count = math.min(tonumber(ARGV[4]), redis.call('ZCOUNT', list, '-inf', ARGV[3]) - first)
return count > 0 and redis.call('ZRANGE', list, first, first + count - 1, 'WITHSCORES') or {}
