--#include lib/now
--#include lib/chunks

-- Changes a saga's lists of IDs, and keeps retention off the history of all that are open or waiting.
--   lists    the keys { open, due, waiting }
--   changes  each { id, listing: { open?, due?, waiting? }, expiredMs? }, of different IDs
local function listInstances(lists, needs, reader, changes)
  local expiredMs = 0
  for name, key in pairs(lists) do
    local added, removed = {}, {}
    for _, change in ipairs(changes) do
      local ms = change.listing[name]
      if ms then added[#added + 1], added[#added + 2] = digits(ms), change.id else removed[#removed + 1] = change.id end
      expiredMs = math.max(expiredMs, change.expiredMs or 0)
    end
    callEach('ZREM', key, removed)
    callEach('ZADD', key, added)
  end
  local expired = redis.call('ZRANGE', lists.waiting, '-inf', '(' .. digits(expiredMs), 'BYSCORE', 'LIMIT', 0, 1000)
  callEach('ZREM', lists.waiting, expired)

  local function oldestOf(key) return tonumber(redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]) or math.huge end
  local oldest = math.min(oldestOf(lists.open), oldestOf(lists.waiting))
  if oldest < math.huge then redis.call('HSET', needs, reader, digits(oldest) .. '-0') else redis.call('HDEL', needs, reader) end
end
