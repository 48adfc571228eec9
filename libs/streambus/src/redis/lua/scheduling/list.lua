#!lua flags=no-writes
-- Read the schedules that follow a position, in the order in which they fire.
-- KEYS     schedule or refused schedule, scheduled events
-- ARGV[1]  the position's due time    ARGV[2]  its ID; '0-0' is before all of that time, '+' after all    ARGV[3]  how many
-- Returns  { 1 if more follow, else 0, { ID, due time and record of each } }, with fewer than asked if they are large
--#include lib/ids

local MAX_BYTES = 1048576

local schedule, due, limit = KEYS[1], ARGV[1], tonumber(ARGV[3])
local first, last = redis.call('ZCOUNT', schedule, '-inf', '(' .. due), redis.call('ZCOUNT', schedule, '-inf', due)
if ARGV[2] == '+' then first = last end
-- The position's own schedule may be gone, so binary-search for its rank among the schedules with the same due time.
while first < last do
  local middle = math.floor((first + last) / 2)
  local id = fromSortable(redis.call('ZRANGE', schedule, middle, middle)[1])
  if idBefore(ARGV[2], id) then last = middle else first = middle + 1 end
end

local found, rows, bytes = redis.call('ZRANGE', schedule, first, first + limit, 'WITHSCORES'), {}, 0
for at = 1, #found, 2 do
  if #rows == limit or bytes >= MAX_BYTES then return { 1, rows } end
  local record = redis.call('HGET', KEYS[2], found[at]) or ''
  rows[#rows + 1], bytes = { fromSortable(found[at]), found[at + 1], record }, bytes + #record
end
return { 0, rows }
