#!lua flags=allow-oom
-- Change the catalog, and note that a process runs or has stopped.
-- KEYS     catalog, present
-- ARGV[1]  JSON { expected?: { field: value or '' }, set?: { field: value }, remove?: [field], epoch: for a catalog that has none,
--                 above?: a revision to pass, process?: its field, leaseMs?, gone?: [field of a process] }
-- Returns  '<epoch> <revision>' | 'changed' (a field is not as expected; nothing written)
--#include lib/now
local catalog, present, request = KEYS[1], KEYS[2], cjson.decode(ARGV[1])
for field, value in pairs(request.expected or {}) do
  if (redis.call('HGET', catalog, field) or '') ~= value then return 'changed' end
end

local changes = redis.call('HSETNX', catalog, 'epoch', request.epoch)
for field, value in pairs(request.set or {}) do
  if redis.call('HGET', catalog, field) ~= value then changes = changes + 1 + redis.call('HSET', catalog, field, value) end
end
for _, field in ipairs(request.remove or {}) do changes = changes + redis.call('HDEL', catalog, field) end
local revision = math.max(tonumber(redis.call('HGET', catalog, 'revision')) or 0, request.above or 0)
if changes > 0 or request.above then
  revision = revision + 1
  redis.call('HSET', catalog, 'revision', digits(revision))
end

for _, field in ipairs(request.gone or {}) do redis.call('HDEL', present, field) end
if request.process then redis.call('HSET', present, request.process, digits(nowMs() + request.leaseMs)) end
return redis.call('HGET', catalog, 'epoch') .. ' ' .. digits(revision)
