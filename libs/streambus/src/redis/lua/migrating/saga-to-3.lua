#!lua flags=allow-oom
-- List some more of a saga's open instances by their next deadline. One that is listed so already is left alone.
-- KEYS     stream, index, open instances, due instances
-- ARGV[1]  a ZSCAN cursor
-- Returns  the next cursor
--#include lib/now
--#include lib/entry

local function lastStepOf(key)
  local newest, id = string.match(redis.call('HGET', KEYS[2], ':' .. key) or '0 ', '^(%d+) (.*)$')
  for version = tonumber(newest), 1, -1 do
    local entry = id and redis.call('XRANGE', KEYS[1], id, id)[1]
    if not entry then return nil end
    local eventType, data = readEntry(entry[2])
    if eventType == 'saga.step' then return data end
    id = redis.call('HGET', KEYS[2], digits(version - 1) .. ':' .. key)
  end
end

local cursor, found = unpack(redis.call('ZSCAN', KEYS[3], ARGV[1], 'COUNT', 200))
for at = 1, #found, 2 do
  local isRead, step = pcall(cjson.decode, lastStepOf(found[at]) or '')
  local dueMs = math.huge
  for _, deadline in ipairs(isRead and step.deadlines or {}) do dueMs = math.min(dueMs, deadline.dueMs) end
  if dueMs < math.huge then redis.call('ZADD', KEYS[4], 'NX', digits(dueMs), found[at]) end
end
return cursor
