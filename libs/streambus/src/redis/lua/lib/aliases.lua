--#include lib/chunks

-- The records of `<type> <business ID>` fields. One that is missing is looked for under the other names that `aliases`
-- has for its type, if there are any.
local function recordsOf(key, fields, aliases)
  local records = hashValues(key, fields)
  for i = 1, aliases and #fields or 0 do
    local eventType, rest = string.match(fields[i], '^([^ ]+)( .*)$')
    for _, alias in ipairs(aliases[eventType] or {}) do records[i] = records[i] or redis.call('HGET', key, alias .. rest) end
  end
  return records
end
