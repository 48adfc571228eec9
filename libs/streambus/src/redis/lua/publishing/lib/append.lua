--#include lib/now
--#include lib/aliases
--#include lib/entry
--#include lib/stream-info
--#include archiving/lib/guard

-- An event takes this many places in a flat list: type, data, key, meta, dedup field and digest, with '' for none.
local EVENT_WIDTH = 6

local function keyMark(key)
  return string.sub(redis.sha1hex(key), 1, 8)
end

-- With personal data, a digest ends in '.<key>.<values>'. The values are comparable only under the same encryption key.
local function differs(earlier, digest)
  if earlier == digest or string.byte(digest) == 126 then return false end
  local earlierPayload, earlierKey, earlierValues = string.match(earlier, '^~?([^.]*)%.?([^.]*)(.*)$')
  local payload, key, values = string.match(digest, '^([^.]*)%.?([^.]*)(.*)$')
  return earlierPayload ~= payload or (earlierKey == key and earlierValues ~= values)
end

-- Appends events to a stream, and keeps its index and dedup records.
--   keys     { stream, index, dedup, once, meta }
--   events   the flat list, in which event n (from 1) follows place `(n - 1) * EVENT_WIDTH`
--            A digest that begins with '~' matches any other of the same key.
--   batch    { dedupMs, onces?, aliases?, expected?, commands? }, as publishing/append takes them
--   coldOf   for an archived stream: gives the versions of the keys that the index lacks, as `coldVersions` does
-- Returns `append`, to call for each run of events in turn, and `finish`, to call last for the receipts. If `coldOf`
-- returns nil, returns nil and the keys that the index lacks instead.
local function openAppender(keys, events, batch, coldOf)
  local now, dedupMs, onces = nowMs(), batch.dedupMs, batch.onces or {}
  local hasOnces = next(onces) ~= nil
  local dedupFields, firsts, tokens = {}, {}, {}
  -- `placeOf` maps a key to its position in the other four lists. `changed` holds a key's new version as text.
  local placeOf, headFields, versions, lastIds, changed = {}, {}, {}, {}, {}
  -- Whether any event may be a repeat. In most batches none is, and most checks can be left out.
  local seen, anyRepeat, keyCount, fieldCount = {}, hasOnces, 0, 0

  -- Everything is read before anything is written, so a key of the wrong type fails the script cleanly.
  for at = 0, #events - 1, EVENT_WIDTH do
    local key, field = events[at + 3], events[at + 5]
    if key ~= '' and not placeOf[key] then
      keyCount = keyCount + 1
      placeOf[key], headFields[keyCount] = keyCount, ':' .. key
    end
    if field ~= '' then
      fieldCount, anyRepeat = fieldCount + 1, anyRepeat or seen[field]
      seen[field], dedupFields[fieldCount] = true, field
    end
  end
  for _, expected in pairs(batch.expected or {}) do
    for _, expectation in ipairs(expected) do
      if not placeOf[expectation.key] then
        keyCount = keyCount + 1
        placeOf[expectation.key], headFields[keyCount] = keyCount, ':' .. expectation.key
      end
    end
  end
  for _, command in pairs(batch.commands or {}) do
    fieldCount = fieldCount + 1
    dedupFields[fieldCount] = command[1]
  end
  local heads, lacking = hashValues(keys.index, headFields), {}
  for i = 1, keyCount do
    local version, id = 0, false
    if heads[i] then version, id = string.match(heads[i], '^(%d+) (.+)$') elseif coldOf then lacking[#lacking + 1] = string.sub(headFields[i], 2) end
    versions[i], lastIds[i], changed[i] = version + 0, id, false
  end
  local cold = #lacking == 0 or coldOf(lacking)
  if not cold then return nil, lacking end
  for _, key in ipairs(lacking) do versions[placeOf[key]] = cold[key] or 0 end
  local records = recordsOf(keys.dedup, dedupFields, batch.aliases)
  for i = 1, fieldCount do
    local first = records[i]
    if first and string.match(first, '^%d+') + dedupMs > now then firsts[dedupFields[i]], anyRepeat = first, true end
  end
  for _, once in pairs(onces) do
    local expiry, first = string.match(redis.call('HGET', keys.once, once[1]) or once[3] and redis.call('HGET', keys.once, once[3]) or '', '^(%d+) (.+)$')
    if expiry and tonumber(expiry) > now then tokens[once[1]] = first end
  end

  local receipts, indexWrites, dedupWrites, onceWrites, dedupSize, added = {}, {}, {}, {}, 0, 0

  -- Whether a dedup record belongs to another key. If the record has no key mark, check its entry, while that exists.
  local function isOfOtherKey(record, key)
    local mark = string.match(record, ' #(%x+) ')
    if mark then return mark ~= keyMark(key) end
    local id = string.match(record, '^%S+')
    local entry = redis.call('XRANGE', keys.stream, id, id)[1]
    local _, _, firstKey = readEntry(entry and entry[2] or {})
    return firstKey ~= nil and key ~= '' and firstKey ~= key
  end

  -- For each event, '<id> <version>' of the first event with its business ID, or '' if none. Also returns whether any
  -- event had none.
  local function firstsOf(from, to)
    local found, anyNew = {}, false
    for n = from, to do
      local first = firsts[events[(n - 1) * EVENT_WIDTH + 5]]
      found[#found + 1], anyNew = first and string.match(first, '^%S+ %S+') or '', anyNew or not first
    end
    return found, anyNew
  end

  -- Why events `from` to `to` cannot be appended, if there is a reason. And whether their writer may send them again,
  -- having found that they only repeat events of another schema.
  local function refusal(from, to, expected, imported, command)
    if command and firsts[command[1]] and not imported then return { reason = 'repeated' } end
    local digests, keysOf, duplicates = from < to and {}, from < to and {}, 0
    for n = from, anyRepeat and to or 0 do
      local at = (n - 1) * EVENT_WIDTH
      local field, digest = events[at + 5], events[at + 6]
      local once = hasOnces and onces[tostring(n)]
      if once and tokens[once[1]] then
        duplicates = duplicates + 1
      elseif field ~= '' then
        local stored = firsts[field] and string.match(firsts[field], '%S*$')
        local earlier = stored or (digests and digests[field])
        if earlier and (stored and isOfOtherKey(firsts[field], events[at + 3]) or not stored and keysOf[field] ~= events[at + 3]) then
          return { reason = 'other-key', event = n - from }
        end
        if earlier and differs(earlier, digest) then
          local found, anyNew = firstsOf(from, to)
          if not stored or (anyNew and (expected or imported)) then return { reason = 'changed', event = n - from } end
          return { reason = 'changed', event = n - from, firsts = found }, anyNew
        end
        if stored and not imported then duplicates = duplicates + 1 end
        if earlier and not stored and expected and not imported then return { reason = 'partly-duplicate' } end
        if digests and not earlier then digests[field], keysOf[field] = digest, events[at + 3] end
      end
    end
    if not expected or duplicates == to - from + 1 then return nil end
    if duplicates > 0 then return { reason = 'partly-duplicate' } end
    for i, expectation in ipairs(expected) do
      local place, id = placeOf[expectation.key], expectation.id
      if expectation.version ~= versions[place] or (id and id ~= (lastIds[place] or '')) then
        return { reason = 'version', expectation = i - 1, actual = versions[place] }
      end
    end
  end

  -- Gives '<id> <version>', with version 0 for an event without a key.
  local function add(idPattern, eventType, data, key, meta)
    if key == '' then return addEntry(keys.stream, idPattern, eventType, data, '', nil, meta) .. ' 0' end
    local place = placeOf[key]
    local previous = versions[place]
    local version = previous == 0 and '1' or digits(previous + 1)
    local id = addEntry(keys.stream, idPattern, eventType, data, key, version, meta)
    if lastIds[place] then
      local size = #indexWrites
      indexWrites[size + 1], indexWrites[size + 2] = (changed[place] or digits(previous)) .. ':' .. key, lastIds[place]
    end
    versions[place], lastIds[place], changed[place] = previous + 1, id, version
    return id .. ' ' .. version
  end

  -- Appends events `from` to `to`, or none of them and returns the refusal. With `expected` they are one append:
  -- all new or all duplicates, and with IDs of one millisecond.
  -- Events that are `imported` are history, in which the same event may have come twice.
  local function append(from, to, expected, unchecked, imported, command)
    local refused, mayComeAgain = unchecked and { reason = 'unchecked' }, false
    if not refused and (anyRepeat or expected) then refused, mayComeAgain = refusal(from, to, expected, imported, command) end
    if refused then
      for n = from, to do receipts[n] = '' end
      return refused, mayComeAgain
    end
    local idPattern = '*'
    for n = from, to do
      local at = (n - 1) * EVENT_WIDTH
      local field = events[at + 5]
      local once = hasOnces and onces[tostring(n)]
      local first = (once and tokens[once[1]]) or (not imported and firsts[field] and string.match(firsts[field], '^%S+ %S+'))
      if first then
        receipts[n] = first .. ' duplicate'
      else
        local receipt = add(idPattern, events[at + 1], events[at + 2], events[at + 3], events[at + 4])
        receipts[n], added = receipt, added + 1
        if expected and n == from then
          if n < to then idPattern = string.match(receipt, '^%d+') .. '-*' end
          if command and not firsts[command[1]] then
            firsts[command[1]] = receipt .. ' ' .. command[2]
            dedupWrites[dedupSize + 1], dedupWrites[dedupSize + 2], dedupSize = command[1], firsts[command[1]], dedupSize + 2
          end
        end
        if field ~= '' then
          -- Without `expected` the key is derived from the payload, so an equal digest implies an equal key.
          local key, digest = events[at + 3], events[at + 6]
          local mark = key ~= '' and (expected or string.byte(digest) == 126) and ' #' .. keyMark(key) or ''
          local record = receipt .. mark .. ' ' .. digest
          dedupWrites[dedupSize + 1], dedupWrites[dedupSize + 2], dedupSize = field, record, dedupSize + 2
          if anyRepeat then firsts[field] = record end
        end
        if once then
          local size = #onceWrites
          tokens[once[1]], onceWrites[size + 1], onceWrites[size + 2] = receipt, once[1], digits(now + once[2]) .. ' ' .. receipt
        end
      end
    end
  end

  -- Gives, by event: '<id> <version>', the same followed by ' duplicate', or '' if it was refused.
  local function finish()
    local size = #indexWrites
    for i = 1, keyCount do
      if changed[i] then indexWrites[size + 1], indexWrites[size + 2], size = headFields[i], changed[i] .. ' ' .. lastIds[i], size + 2 end
    end
    callEach('HSET', keys.index, indexWrites)
    callEach('HSET', keys.dedup, dedupWrites)
    callEach('HSET', keys.once, onceWrites)
    countAdded(keys.stream, keys.meta, added)
    return receipts
  end

  return append, finish
end
