--#include consuming/lib/gates

-- Gates that wait for a tenant's rate limit queue in that tenant's line, by entry ID. Only the line itself is in `due`,
-- so a long line costs no more than a short one. Its member there is LINE followed by the tenant as JSON.
local LINE = ' ~'

-- Adds returned entries' gates to their tenants' lines. An entry without `delayMs` leaves its line's due time as it is.
local function joinLines(entries)
  local holders, members, delays = {}, {}, {}
  for i, entry in ipairs(entries) do
    local place = entry.tenant .. '\0' .. sortable(entry.id)
    holders[2 * i - 1], holders[2 * i] = entry.gate, LINE_HOLDER .. place
    members[2 * i - 1], members[2 * i] = '0', place .. '\0' .. entry.gate
    delays[entry.tenant] = entry.delayMs or delays[entry.tenant] or false
  end
  holdGates(holders)
  callEach('ZADD', K.lines, members)
  for tenant, delayMs in pairs(delays) do
    redis.call('ZADD', K.due, delayMs and 'CH' or 'NX', digits(now + (delayMs or 0)), LINE .. tenant)
    shouldWake = true
  end
end

-- Turns members of `due` into gates. A line yields its first few gates, as long as fewer than `room` are collected.
local function openLines(due, room)
  local gates, pace = {}, request.pace or { size = room, everyMs = 0 }
  for _, name in ipairs(due) do
    if string.sub(name, 1, #LINE) ~= LINE then
      gates[#gates + 1] = name
    elseif #gates < room then
      local tenant, size, freed = string.sub(name, #LINE + 1), math.min(pace.size, room), {}
      local members = redis.call('ZRANGEBYLEX', K.lines, '[' .. tenant .. '\0', '(' .. tenant .. '\1', 'LIMIT', 0, size + 1)
      if members[size + 1] then redis.call('ZADD', K.due, digits(now + pace.everyMs * size / pace.size), name) else redis.call('ZREM', K.due, name) end
      members[size + 1] = nil
      for _, member in ipairs(members) do
        local place, gate = string.match(member, '^(.*)%z(%Z*)$')
        if redis.call('HGET', K.gates, gate) == LINE_HOLDER .. place then freed[#freed + 1], gates[#gates + 1] = gate, gate end
      end
      callEach('ZREM', K.lines, members)
      openGates(freed)
    end
  end
  return gates
end
