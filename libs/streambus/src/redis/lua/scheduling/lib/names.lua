-- Frees the name in a schedule's record, unless a later schedule has taken it.
local function freeName(names, record, member)
  local name = type(record) == 'table' and record[8]
  if name and redis.call('HGET', names, name) == member then redis.call('HDEL', names, name) end
end
