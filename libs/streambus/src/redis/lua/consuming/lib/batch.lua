--#include lib/bodies
--#include lib/loading
--#include consuming/lib/classify

local MAX_STEP = 100
-- How soon an entry is looked at again while another with its business ID runs.
local TWIN_RETRY_MS = 200

-- What this exchange delivers. `batch` is also kept until the consumer has finished it, for `evict` and for a resend.
local batchIds, batchGates, batchFields, delivered = {}, {}, {}, 0
local batch = { at = now, ids = batchIds, gates = batchGates, fields = batchFields }
local room, bytesLeft = request.want, request.bytes
local step, loadedBytes = request.step or 1, nil

-- Entries that are only passed over count too, so that no exchange loads more than a few steps' worth.
local function loaded(entries)
  local bytes
  bytes, step = measure(entries, step, MAX_STEP)
  loadedBytes = (loadedBytes or 0) + bytes
  return entries
end

local function mayLoad()
  return room > 0 and (loadedBytes or 0) < STEP_BYTES
end

local function deliver(entry, gate, field, size)
  delivered = delivered + 1
  batchIds[delivered], batchGates[delivered], batchFields[delivered] = entry[1], gate, field
  addBody(entry[2])
  room, bytesLeft = room - 1, bytesLeft - size
  if bytesLeft <= 0 then room = 0 end
end

-- What a ledger record means for entry `id`: 'done', 'running' (another entry with its business ID is) or nil.
local function ledgerVerdict(record, id)
  if string.byte(record) ~= 64 then return tonumber(record) + request.ledgerMs > now and 'done' or nil end
  local twin = string.sub(record, 2)
  if twin == id then return nil end
  local owner = ownerOf(twin)
  return owner and (owner == request.consumer or redis.call('HEXISTS', K.consumers, owner) == 1) and 'running' or nil
end
