--#include lib/aliases
--#include consuming/lib/gates

-- How soon to check an entry again while another entry with the same business ID (its twin) is running.
local TWIN_RETRY_MS = 200

-- What this exchange delivers. `batch` is also kept until the consumer has finished it, for `evict` and for a resend.
local batchIds, batchGates, batchFields, delivered = {}, {}, {}, 0
local batch = { at = now, ids = batchIds, gates = batchGates, fields = batchFields }
-- This batch's ledger fields: `running` as a set, and `marks` as field and value pairs for HSET.
local running, marks, marksSize = {}, {}, 0
local anyCancelled = redis.call('EXISTS', K.cancelled) == 1

local function isRunning(id)
  local owner = ownerOf(id)
  return owner and (owner == request.consumer or redis.call('HEXISTS', K.consumers, owner) == 1)
end

-- Checks a new or waiting entry against its ledger record. Returns 'ended' if it is cancelled or a duplicate (and
-- counts it), 'twin' while another entry with its business ID is running, or nil if it may run.
local function judge(id, field, record)
  if anyCancelled and redis.call('SREM', K.cancelled, id) == 1 then
    drop(id, 'cancelled')
    return 'ended'
  end
  if not record and not running[field] then return nil end
  local other = record and string.match(record, '^@(.+)')
  local twin = running[field] or (other and other ~= id and isRunning(other))
  if twin and not request.noAck then return 'twin' end
  if twin or (not other and tonumber(record) + request.ledgerMs > now) then
    count('duplicates', 1)
    return 'ended'
  end
end

-- An entry that is not `tracked` runs at most once, so its business ID is recorded as done before the handler runs.
local function deliver(id, gate, field, tracked)
  delivered = delivered + 1
  batchIds[delivered], batchGates[delivered], batchFields[delivered] = id, gate, field
  if field ~= '' and field ~= UNKNOWN_FIELD then
    running[field], marks[marksSize + 1], marks[marksSize + 2] = true, field, tracked and '@' .. id or digits(now)
    marksSize = marksSize + 2
    if not tracked and savesLedger() then changed('l', field) end
  end
end

-- Records the batch, of which the first `tracked` entries must be settled. Gives it as JSON, or false if it is empty.
local function storeBatch(name, tracked, isWholeOffer)
  if delivered == 0 then return false end
  batch.tracked = tracked
  local json, lent = isWholeOffer
    and '{"at":' .. digits(now) .. ',"tracked":' .. tracked .. ',"ids":' .. ARGV[2] .. ',"gates":' .. ARGV[3] .. ',"fields":' .. ARGV[4] .. '}'
    or cjson.encode(batch), {}
  if tracked > 0 then redis.call('HSET', K.batches, name, json) end
  for i = 1, archive and archive.onlyThrough and math.min(tracked, #batchIds) or 0 do
    if isArchived(batchIds[i]) then lent[#lent + 1], lent[#lent + 2] = batchIds[i], request.consumer end
  end
  callEach('HSET', K.lent, lent)
  callEach('HSET', K.ledger, marks)
  return json
end
