--#include consuming/lib/batch

-- New entries come as columns: { ids, types, gates, fields }, with '' for none. A field is UNKNOWN_FIELD if the process
-- could not read the entry. A script that has loaded them adds `entries` and `sizes`.

-- The entry that only a process which knows its type can place.
local stuckAt
-- Entries that wait because a senior consumer, one whose name sorts first, holds their gate.
local contended = 0

-- By type: its flags in the group's list, or false if the group does not handle it. Every group gets entries without a type.
local flagsOf = setmetatable({ [''] = '' }, {
  __index = function(known, eventType)
    local record = redis.call('HGET', K.types, eventType)
    known[eventType] = record and string.match(record, '^%a*')
    return known[eventType]
  end,
})

-- Whether an entry's key is in a payload that this process cannot read, so that no later entry is sure to be of another key.
local function isStuckAt(columns, i)
  local eventType = columns.types[i]
  if columns.fields[i] ~= UNKNOWN_FIELD or columns.gates[i] ~= '' or not request.ordered then return false end
  stuckAt = string.find(flagsOf[eventType] or '', 'k') and { id = columns.ids[i], type = eventType }
  return stuckAt ~= nil
end

-- Delivers, postpones or skips each entry in turn, while there is room. Gives how many it has dealt with, and the IDs of
-- those that it has not delivered.
local function admit(columns)
  local ids, types, gates, fields, entries = columns.ids, columns.types, columns.gates, columns.fields, columns.entries
  if #gates == 0 then return 0, {} end
  local consumer, tracked = request.consumer, not request.noAck
  local gated = request.ordered and tracked
  local holders = gated and hashValues(K.gates, gates) or {}
  local hasWaiting = gated and redis.call('EXISTS', K.waitingGates) == 1 and redis.call('ZMSCORE', K.waitingGates, unpack(gates)) or {}
  local records = request.ledgerMs and recordsOf(K.ledger, fields, request.aliases) or {}
  -- What this step has done to each gate: 'taken' or 'waiting'.
  local changes, taken, takenSize, waiting, passed, unhandled, admitted = {}, {}, 0, {}, {}, 0, 0

  for i = 1, #gates do
    local id, gate, field, holder, handled = ids[i], gates[i], fields[i], holders[i], flagsOf[types[i]]
    if room == 0 or (field == UNKNOWN_FIELD and isStuckAt(columns, i)) then break end
    if field == UNKNOWN_FIELD and not request.ledgerMs or not handled then field = '' end
    local verdict, change = judge(id, field, handled and records[i]), changes[gate]
    admitted = i
    if verdict == 'ended' or not handled then
      passed[#passed + 1], unhandled = id, unhandled + (verdict and 0 or 1)
    elseif verdict or hasWaiting[i] or change == 'waiting' or (holder and holder ~= consumer) then
      local own = waitingGate(gate, id)
      if holder and holder < consumer and not string.find(holder, '^[!?]') then contended = contended + 1 end
      if not (holder or hasWaiting[i] or change) then redis.call('ZADD', K.due, digits(now + TWIN_RETRY_MS), own) end
      changes[own], waiting[#waiting + 1], passed[#passed + 1] = 'waiting', { id, own, field }, id
    else
      deliver(id, gate, field, tracked)
      if entries then attach(entries[i][2], columns.sizes[i]) end
      if gated and not holder and not change and gate ~= '' then
        changes[gate], taken[takenSize + 1], taken[takenSize + 2], takenSize = 'taken', gate, consumer, takenSize + 2
      end
    end
  end

  holdGates(taken)
  addWaiting(waiting)
  count('received', admitted - unhandled)
  count('unhandled', unhandled)
  return admitted, passed
end
