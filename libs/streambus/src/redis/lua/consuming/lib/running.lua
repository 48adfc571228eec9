--#include consuming/lib/group

-- The entries that consumers have been given and have not finished, each as { id, gate, ledger field, consumer }.
local function runningEntries()
  local batches, owners, asked, running = redis.call('HGETALL', K.batches), {}, {}, {}
  for i = 1, #batches, 2 do
    local consumer, batch = string.match(batches[i], '^%S+'), cjson.decode(batches[i + 1])
    for _, row in ipairs(not asked[consumer] and redis.call('XPENDING', K.stream, group, '-', '+', MOST_UNSAVED, consumer) or {}) do
      if owners[row[1]] == nil then owners[row[1]] = consumer end
    end
    asked[consumer] = true
    for place, id in ipairs(batch.ids) do
      local owner = owners[id] or (owners[id] == nil and isArchived(id) and redis.call('HGET', K.lent, id))
      if owner == consumer then running[#running + 1], owners[id] = { id, batch.gates[place], batch.fields[place], consumer }, false end
    end
  end
  return running
end
