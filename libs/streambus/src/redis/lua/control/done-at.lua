#!lua flags=no-writes
-- Read a group's ledger record of a business ID.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, field }
-- Returns  the time at which it was done, 'running', or nil
--#include consuming/lib/running

for _, entry in ipairs(redis.call('HEXISTS', K.state, 'alone') == 1 and runningEntries() or {}) do
  if entry[3] == request.field then return 'running' end
end
local record = redis.call('HGET', K.ledger, request.field)
return record and (tonumber(record) and record or 'running')
