-- Changes with every restart and failover, which are when Redis can go backwards.
local function serverId()
  local info = redis.pcall('INFO', 'replication')
  return type(info) == 'string' and string.match(info, 'master_replid:(%x+)') or 'unknown'
end
