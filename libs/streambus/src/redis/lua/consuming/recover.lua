#!lua flags=allow-oom
-- One step of recovery: renew the caller's entries, evict a consumer whose lease has ended, or claim a page of the
-- entries that are pending outside any consumer of ours.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, consumer, leaseMs, attempts, hold, cursor, reclaim, since? }; without `reclaim` it only renews
-- Returns  JSON { cursor?, since, nextExpiryInMs?, counts, notices? }. Call again with the first two while there is a cursor.
--#include consuming/lib/evict
--#include consuming/lib/info

local PAGE = 100

local function reply(result)
  commit()
  result.since = request.since or now
  result.counts, result.notices = counts, notices[1] and notices or nil
  return cjson.encode(result)
end

-- Resets the idle times of the caller's entries, for XAUTOCLAIM and for operators. Only the lease decides ownership.
local function renew()
  local ids, alive = {}, {}
  local idleMs = math.floor(request.leaseMs / 4)
  for i, row in ipairs(redis.call('XPENDING', K.stream, group, 'IDLE', idleMs, '-', '+', CHUNK, request.consumer)) do ids[i] = row[1] end
  if #ids == 0 then return end
  for _, id in ipairs(claim(request.consumer, ids)) do alive[id] = true end
  for _, id in ipairs(ids) do
    if not alive[id] then reportLost(id) end
  end
end

local function claimStrays(members)
  -- Measure idleness as of the first page. Otherwise an entry that turns idle between two pages could be claimed before
  -- an earlier entry of its key.
  local before, idleMs = {}, digits(request.leaseMs + math.max(0, now - (request.since or now)))
  for _, row in ipairs(redis.call('XPENDING', K.stream, group, 'IDLE', idleMs, request.cursor, '+', PAGE)) do before[row[1]] = row end
  local cursor, claimed, deleted =
    unpack(redis.call('XAUTOCLAIM', K.stream, group, STRAYS, idleMs, request.cursor, 'COUNT', PAGE, 'JUSTID'))
  for _, id in ipairs(claimed) do
    local owner, deliveries = before[id] and before[id][2] or '', before[id] and before[id][4] or 1
    if members[owner] then
      claim(owner, { id })
    elseif redis.call('SREM', K.handedBack, id) == 1 then
      acknowledge({ id })
    else
      redis.call('HSET', K.state, 'strays', 1)
      shouldWake = true
      changed('s', id)
      if owner ~= STRAYS then
        local attempts = math.min(deliveries, request.attempts - 1)
        redis.call('HSET', K.notes, id, cjson.encode({ attempts = attempts, reclaimed = true }))
        count('reclaimed', 1)
        notices[#notices + 1] = { kind = 'reclaimed', id = id, deliveries = attempts, from = owner }
      end
    end
  end
  for _, id in ipairs(deleted) do
    -- A handed-back entry also waits, and is reported when its turn comes.
    if redis.call('SREM', K.handedBack, id) == 0 then reportLost(id) end
  end
  return cursor
end

local function removeEmptyConsumers(members)
  for _, row in ipairs(redis.call('XINFO', 'CONSUMERS', K.stream, group)) do
    local info = toTable(row)
    local unused = info.idle >= request.leaseMs or info.name == STRAYS or info.name == NOBODY
    if info.pending == 0 and unused and not members[info.name] then redis.call('XGROUP', 'DELCONSUMER', K.stream, group, info.name) end
  end
end

-- Retries, back-offs and leases end at times on Redis's clock. If that clock steps back, shift them back equally.
local function followClock()
  local SLACK_MS = 1000
  local before, heldUntil = unpack(redis.call('HMGET', K.state, 'clock', 'heldUntil'))
  local stepMs = (tonumber(before) or now) - now
  redis.call('HSET', K.state, 'clock', digits(now))
  if stepMs < SLACK_MS then return end
  if heldUntil then redis.call('HSET', K.state, 'heldUntil', digits(heldUntil - stepMs)) end
  for _, key in ipairs({ K.due, K.unannounced }) do
    for _, member in ipairs(redis.call('ZRANGEBYSCORE', key, digits(now), '+inf')) do redis.call('ZINCRBY', key, digits(-stepMs), member) end
  end
  for name, record in pairs(toTable(redis.call('HGETALL', K.consumers))) do
    local sequence, expiry = string.match(record, '^(%d+) (%d+)$')
    -- A lease that was renewed after the clock stepped back must not end early.
    if expiry - now > request.leaseMs then
      redis.call('HSET', K.consumers, name, sequence .. ' ' .. digits(math.max(expiry - stepMs, now + request.leaseMs)))
    end
  end
  shouldWake = true
end

-- A missing group is left to the next exchange, whose caller creates it again.
if not groupExists() then return reply({}) end
followClock()

local members, nextExpiry = toTable(redis.call('HGETALL', K.consumers)), nil
if request.cursor == '0-0' and members[request.consumer] then renew() end
if not request.reclaim then return reply({}) end

for name, record in pairs(members) do
  local expiry = tonumber(string.match(record, '%d+$'))
  if name ~= request.consumer then
    if expiry <= now then
      evict(name, true)
      return reply({ cursor = request.cursor })
    end
    nextExpiry = math.min(nextExpiry or expiry, expiry)
  end
end

-- Entries that were read but never admitted have not run, and must not be taken for strays.
putBackIf(request.leaseMs)
local cursor = claimStrays(members)
if cursor ~= '0-0' then return reply({ cursor = cursor }) end
removeEmptyConsumers(members)
return reply({ nextExpiryInMs = nextExpiry and nextExpiry - now })
