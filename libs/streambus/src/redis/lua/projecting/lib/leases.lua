--#include lib/now

-- Who has a lease, and whether it still runs.
local function writerOf(leases, lease)
  local writer, expiry = string.match(redis.call('HGET', leases, 'lease ' .. lease) or '', '^(%S+) (%d+)$')
  return writer, writer ~= nil and tonumber(expiry) > nowMs()
end
