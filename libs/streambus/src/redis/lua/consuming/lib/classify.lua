--#include lib/entry
--#include consuming/lib/gates

-- Gives a function from an entry to its gate, its ledger field ('' for none) and its size. That function gives false
-- for a type that the group does not handle, and nil where only the application's code can tell: the caller is then
-- shown the entry, and sends a hint of { type, key, ledger field } with its next request. Payloads are never parsed here.
local function classifier()
  local types = {}
  for eventType, record in pairs(toTable(redis.call('HGETALL', K.types))) do
    local flags = string.match(record, '^%a*')
    types[eventType] = {
      -- The start of `dedupField` in core/events/entry.ts.
      prefix = eventType .. ' ',
      keyed = request.ordered and string.find(flags, 'k') ~= nil,
      identified = string.find(flags, 'b') ~= nil,
      ownId = string.find(flags, 'h') ~= nil,
    }
  end
  local hints, ordered, ledgered, standard = request.hints, request.ordered, request.ledgerMs ~= nil, not request.foreign
  local find, match = string.find, string.match

  local function fromHint(id, fields)
    local hint = hints and hints[id]
    if not hint then return nil end
    local listed = types[hint[1]]
    if hint[1] ~= '' and not listed then return false end
    -- Its key is in a payload that this process cannot read, so no later entry is sure to be of another key.
    if hint[3] == UNKNOWN_FIELD and hint[2] == '' and listed.keyed then return nil, hint[1] end
    local size = 0
    for i = 1, #fields do size = size + #fields[i] end
    return ordered and gateOf(hint[2]) or '', ledgered and hint[3] or '', size
  end

  return function(id, fields)
    local eventType, data, key, _, meta, exact = readEntry(fields)
    if not standard or not eventType or eventType == '' then return fromHint(id, fields) end
    local listed = types[eventType]
    if not listed then return false end
    if not exact or key == '' or (listed.keyed and not key) then return fromHint(id, fields) end

    local gate, size = ordered and key and gateOf(key) or '', meta and #data + #meta or #data
    if not ledgered then return gate, '', size end
    if listed.ownId then return fromHint(id, fields) end
    local businessId = meta and match(meta, '^{"businessId":"([^"\\]+)"')
    if businessId then return gate, listed.prefix .. businessId, size end
    if listed.identified or (meta and find(meta, 'businessId', 1, true)) then return fromHint(id, fields) end
    return gate, '', size
  end
end
