--#include consuming/lib/batch

-- New entries come as columns: { ids, types, keys, fields }, with '' for none. A field is UNKNOWN_FIELD if the process
-- could not read the entry. A script that has loaded them adds `entries`.

-- The entry that only a process which knows its type can place.
local stuckAt
-- Entries that wait because a senior consumer, one whose name sorts first, holds their gate.
local contended = 0

local listed = {}

-- A type's flags in the group's list, or false if the group does not handle it. Every group gets entries without a type.
local function flagsOf(eventType)
  if listed[eventType] == nil then
    local record = eventType == '' and '' or redis.call('HGET', K.types, eventType)
    listed[eventType] = record and string.match(record, '^%a*')
  end
  return listed[eventType]
end

-- Gives the gates and ledger fields of the entries from place `first` on, up to one that cannot be placed.
local function place(columns, first)
  local types, keys, given, gates, fields = columns.types, columns.keys, columns.fields, {}, {}
  local ordered, ledgered = request.ordered, request.ledgerMs
  for i = first, #types do
    local key, field, flags = keys[i], given[i], flagsOf(types[i])
    -- Its key is in a payload that this process cannot read, so no later entry is sure to be of another key.
    if field == UNKNOWN_FIELD and key == '' and ordered and flags and string.find(flags, 'k') then
      stuckAt = { id = columns.ids[i], type = types[i] }
      break
    end
    gates[i - first + 1], fields[i - first + 1] = flags and ordered and gateOf(key) or '', flags and ledgered and field or ''
  end
  return gates, fields
end

-- Delivers, postpones or skips each entry from place `first` on, while there is room. Gives how many it has dealt with,
-- and the IDs of those that it has not delivered.
local function admit(columns, first)
  local gates, fields = place(columns, first)
  if #gates == 0 then return 0, {} end
  local consumer, tracked, ids, types, entries = request.consumer, not request.noAck, columns.ids, columns.types, columns.entries
  local gated = request.ordered and tracked
  local holders = gated and redis.call('EXISTS', K.gates) == 1 and hashValues(K.gates, gates) or {}
  local hasWaiting = gated and redis.call('EXISTS', K.blocked) == 1 and redis.call('ZMSCORE', K.blocked, unpack(gates)) or {}
  local records = request.ledgerMs and recordsOf(K.ledger, fields, request.aliases) or {}
  -- What this step has done to each gate: 'taken' or 'waiting'.
  local changes, taken, takenSize, waiting, passed, unhandled, admitted = {}, {}, 0, {}, {}, 0, 0

  while admitted < #gates and room > 0 do
    local at = first + admitted
    admitted = admitted + 1
    local id, gate, field, holder = ids[at], gates[admitted], fields[admitted], holders[admitted]
    local verdict, change = judge(id, field, records[admitted]), changes[gate]
    if verdict == 'ended' or not listed[types[at]] then
      passed[#passed + 1], unhandled = id, unhandled + (verdict and 0 or 1)
    elseif verdict or hasWaiting[admitted] or change == 'waiting' or (holder and holder ~= consumer) then
      local own = waitingGate(gate, id)
      if holder and holder < consumer and not string.find(holder, '^[!?]') then contended = contended + 1 end
      if not (holder or hasWaiting[admitted] or change) then redis.call('ZADD', K.due, digits(now + TWIN_RETRY_MS), own) end
      changes[own], waiting[#waiting + 1], passed[#passed + 1] = 'waiting', { id, own, field }, id
    else
      deliver(id, gate, field, tracked, entries and entries[at])
      if gated and gate ~= '' and not holder and not change then
        changes[gate], taken[takenSize + 1], taken[takenSize + 2], takenSize = 'taken', gate, consumer, takenSize + 2
      end
    end
  end

  callEach('HSET', K.gates, taken)
  addWaiting(waiting)
  count('received', admitted - unhandled)
  count('unhandled', unhandled)
  return admitted, passed
end
