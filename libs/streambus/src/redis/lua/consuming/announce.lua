#!lua flags=allow-oom
-- Record which dead letters a process has passed to its @OnDeadLetter methods, and lease it the next ones. A letter's
-- score in `unannounced` is the time from which it may be leased.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, done: [member], failed: [member], retryMs, leaseMs, limit }
-- Returns  { { member, its frames or nil, the number waiting behind it or -1 if it holds no key }, … }
--#include consuming/lib/gates
--#include consuming/lib/surroundings
callEach('ZREM', K.unannounced, request.done)
for _, member in ipairs(request.done) do changed('d', string.match(member, '^%S+')) end
for _, member in ipairs(request.failed) do redis.call('ZADD', K.unannounced, 'XX', digits(now + request.retryMs), member) end
local rows = {}
for i, member in ipairs(redis.call('ZRANGEBYSCORE', K.unannounced, '-inf', digits(now), 'LIMIT', 0, request.limit)) do
  redis.call('ZADD', K.unannounced, digits(now + request.leaseMs), member)
  local id, json = string.match(member, '^(%S+) (.+)$')
  rows[i] = { member, surroundingsOf(id, cjson.decode(json)) }
end
commit()
return rows
