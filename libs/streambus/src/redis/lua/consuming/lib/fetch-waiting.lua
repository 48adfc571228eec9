--#include consuming/lib/batch
--#include consuming/lib/lines
--#include consuming/lib/unstick

-- An entry is young for YOUNG_MS. After that it is late if the cursor is GAP_MS past it, or if the first due gate is
-- OVERDUE_MS overdue. Backfilled entries are late at any age.
local YOUNG_MS, GAP_MS, OVERDUE_MS = 2000, 1000, 250
local MOST_CANDIDATES = 100
local lateBeforeMs, youngFromMs, room = 0, now - YOUNG_MS, request.want

-- Delivers the first waiting entries of some gates. Each run is { gate, ids, fields, members, next }.
local function takeRuns(runs, ids, fields, takesSuspect)
  local inStream = {}
  for _, id in ipairs(claim(request.consumer, ids, 'FORCE', 'RETRYCOUNT', 1)) do inStream[id] = true end
  local notes = redis.call('EXISTS', K.notes) == 1 and hashValues(K.notes, ids) or {}
  local records = request.ledgerMs and recordsOf(K.ledger, fields, request.aliases) or {}
  if redis.call('EXISTS', K.handedBack) == 1 then callEach('SREM', K.handedBack, ids) end
  local gone, acknowledged, holders, emptied, oldest, place = {}, {}, {}, {}, {}, 0

  for _, run in ipairs(runs) do
    local gate, taken, left, queue, delayMs = run.gate, 0, nil, K.due, 0
    for i = 1, run.length do
      place = place + 1
      local id, field, note = ids[place], fields[place], notes[place] and cjson.decode(notes[place])
      local lost = not inStream[id] and not isArchived(id)
      local verdict = not left and not lost and judge(id, field, records[place])
      if left then
        acknowledged[#acknowledged + 1] = id
      elseif lost or verdict == 'ended' then
        if lost then reportLost(id) end
        if note then redis.call('HDEL', K.notes, id) end
        acknowledged[#acknowledged + 1], gone[#gone + 1] = id, run.members[i]
      elseif verdict or (note and note.suspect and not takesSuspect) then
        left, acknowledged[#acknowledged + 1] = id, id
        if verdict then delayMs = TWIN_RETRY_MS else queue = K.suspects end
      else
        deliver(id, isOwnGate(gate) and '' or gate, field, true)
        room, taken, gone[#gone + 1] = room - 1, taken + 1, run.members[i]
        if note or idMs(id) < lateBeforeMs then
          batch.late = batch.late or {}
          batch.late[#batch.late + 1] = delivered - 1
        end
        if note then
          batch.notes = batch.notes or {}
          batch.notes[id] = { attempts = note.attempts, reclaimed = note.reclaimed, failingMs = note.since and now - note.since }
          if note.suspect then batch.suspect = id end
          claim(request.consumer, { id }, 'RETRYCOUNT', note.attempts + 1)
        end
      end
    end

    local following = run.members[run.length + 1]
    left = left or (following and readMember(following, gate))
    if left then
      local last = #oldest
      oldest[last + 1], oldest[last + 2] = string.match(left, '^%d+'), gate
      if taken == 0 then redis.call('ZADD', queue, digits(now + delayMs), gate) end
    else
      emptied[#emptied + 1] = gate
    end
    if taken > 0 and not isOwnGate(gate) then
      local last = #holders
      holders[last + 1], holders[last + 2] = gate, request.consumer
    end
  end

  acknowledge(acknowledged)
  callEach('ZREM', K.waiting, gone)
  for _, member in ipairs(archive and gone or {}) do changed('w', member) end
  callEach('ZREM', K.waitingGates, emptied)
  callEach('ZADD', K.waitingGates, oldest)
  holdGates(holders)
end

-- Takes gates off `queue` in order, while there is room, and delivers up to `depth` entries of each.
local function takeGates(queue, gates, depth, takesSuspect)
  local holders, place = hashValues(K.gates, gates), 0
  while place < #gates and room > 0 do
    local runs, ids, fields, visited = {}, {}, {}, {}
    while place < #gates and #ids < room do
      place = place + 1
      local gate = gates[place]
      visited[#visited + 1] = gate
      -- A gate that has found a holder since it was queued is queued again when it opens.
      if not holders[place] then
        local limit = math.min(depth, room - #ids)
        local members = waitingBehind(gate, limit + 1)
        local length = math.min(#members, limit)
        for i = 1, length do
          local last = #ids + 1
          ids[last], fields[last] = readMember(members[i], gate)
        end
        if length > 0 then runs[#runs + 1] = { gate = gate, members = members, length = length } else redis.call('ZREM', K.waitingGates, gate) end
      end
    end
    callEach('ZREM', queue, visited)
    if #ids > 0 then takeRuns(runs, ids, fields, takesSuspect) end
  end
end

local function takeDue()
  if room == 0 then return end
  local lot = request.probe and request.probe.lot
  local skipped = lot and math.floor(lot * redis.call('ZCOUNT', K.due, '-inf', digits(now))) or 0
  takeGates(K.due, openLines(redis.call('ZRANGEBYSCORE', K.due, '-inf', digits(now), 'LIMIT', skipped, room), room), request.depth, false)
end

-- Delivers from each candidate gate that is due and whose first entry has not run before.
local function takeUntried(candidates)
  local gates = {}
  for i, dueAt in ipairs(#candidates > 0 and redis.call('ZMSCORE', K.due, unpack(candidates)) or {}) do
    local member = dueAt and tonumber(dueAt) <= now and waitingBehind(candidates[i], 1)[1]
    if member and redis.call('HEXISTS', K.notes, (readMember(member, candidates[i]))) == 0 then gates[#gates + 1] = candidates[i] end
  end
  takeGates(K.due, gates, request.depth, false)
end

-- Delivers waiting entries whose turn has come, up to the request's `share`. Returns whether there may be more stuck
-- entries that this consumer can read.
local function fetchWaiting(cursor)
  if redis.call('EXISTS', K.waitingGates, K.due, K.suspects, K.stuck) == 0 then return false end
  local firstDue, unstuck = tonumber(redis.call('ZRANGE', K.due, 0, 0, 'WITHSCORES')[2]) or now, {}
  local backfilledMs = idMs(redis.call('HGET', K.state, 'lateThrough') or '0-0') + 1
  lateBeforeMs = math.max(backfilledMs, math.min(youngFromMs, firstDue < now - OVERDUE_MS and now or idMs(cursor) - GAP_MS))
  youngFromMs = math.max(youngFromMs, backfilledMs)
  if request.suspect then takeGates(K.suspects, redis.call('ZRANGE', K.suspects, 0, 0), 1, true) end
  if request.knows then
    unstuck = unstick(request.knows, room)
    takeGates(K.due, unstuck, request.depth, false)
  end
  local spare = math.max(room - request.share, 0)
  room = room - spare
  if request.newestFirst and room > 0 then takeUntried(redis.call('ZREVRANGE', K.waitingGates, 0, MOST_CANDIDATES - 1)) end
  takeDue()
  -- Young entries have only waited behind their keys, and should not queue behind all that is late.
  if room == 0 and spare > 0 and not request.probe then
    room = spare
    takeUntried(redis.call('ZRANGEBYSCORE', K.waitingGates, digits(youngFromMs), '+inf', 'LIMIT', 0, MOST_CANDIDATES))
  end
  return #unstuck > 0
end
