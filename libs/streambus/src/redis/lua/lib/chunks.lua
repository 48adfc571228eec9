-- `unpack` fails at about 8,000 values, and some services at 4,000. The size is even, so that pairs stay together.
local CHUNK = 3900

-- Runs `command key ...values` in as many calls as it takes, and in none for no values. `from` and `to` choose a part.
local function callEach(command, key, values, from, to)
  to = to or #values
  for first = from or 1, to, CHUNK do
    redis.call(command, key, unpack(values, first, math.min(first + CHUNK - 1, to)))
  end
end

-- HMGET for any number of fields. A missing one gives false.
local function hashValues(key, fields)
  if #fields == 0 then return {} end
  if #fields <= CHUNK then return redis.call('HMGET', key, unpack(fields)) end
  local values = {}
  for first = 1, #fields, CHUNK do
    local chunk = redis.call('HMGET', key, unpack(fields, first, math.min(first + CHUNK - 1, #fields)))
    for i = 1, #chunk do values[first + i - 1] = chunk[i] end
  end
  return values
end
