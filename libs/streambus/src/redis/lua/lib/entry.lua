-- The order of an entry's fields: type, data, then key and version if it has a key, then meta if it has any.
-- core/events/entry.ts has the same for TypeScript.

-- Appends an entry and gives its ID. `key` and `meta` are '' for none.
local function addEntry(stream, id, eventType, data, key, version, meta)
  if key == '' then
    if meta == '' then return redis.call('XADD', stream, id, 'type', eventType, 'data', data) end
    return redis.call('XADD', stream, id, 'type', eventType, 'data', data, 'meta', meta)
  end
  if meta == '' then return redis.call('XADD', stream, id, 'type', eventType, 'data', data, 'key', key, 'version', version) end
  return redis.call('XADD', stream, id, 'type', eventType, 'data', data, 'key', key, 'version', version, 'meta', meta)
end

-- Gives type, data, key, version and meta, each nil unless it stands in its place, and whether the entry has no other field.
local function readEntry(f)
  if f[1] ~= 'type' or f[3] ~= 'data' then return nil end
  if f[5] == 'key' and f[7] == 'version' then
    if f[9] == 'meta' then return f[2], f[4], f[6], f[8], f[10], #f == 10 end
    return f[2], f[4], f[6], f[8], nil, #f == 8
  end
  if f[5] == 'meta' then return f[2], f[4], nil, nil, f[6], #f == 6 end
  return f[2], f[4], nil, nil, nil, #f == 4
end
