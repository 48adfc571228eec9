#!lua flags=allow-oom
-- Move some due schedules into their stream, earliest first. It runs at maxmemory, since it frees about what it takes.
-- KEYS     stream, index, dedup, once, schedule, refused schedule, scheduled events, meta, names
-- ARGV[1]  the topic's dedup window in ms    ARGV[2]  JSON { looked?, aliases }    ARGV[3]  `checked`, as publishing/append takes them
-- Returns  { ms until the next is due (0: call again; -1: none waits), stored, duplicates,
--            { ID and 'changed' | 'unreadable' of each schedule that was moved to the refused ones } }
--          or, with nothing written, JSON as publishing/append gives it for 'unverified', 'archive-decides' and 'cold'
--#include lib/ids
--#include publishing/lib/append
--#include scheduling/lib/names

local MAX_EVENTS, MAX_BYTES = 250, 1048576

local schedule, refusedSchedule, records = KEYS[5], KEYS[6], KEYS[7]
local now = nowMs()
local due = redis.call('ZRANGE', schedule, '-inf', digits(now), 'BYSCORE', 'LIMIT', 0, MAX_EVENTS, 'WITHSCORES')
local stored, duplicates, refusals = 0, 0, {}

local function isEvent(record)
  if type(record) ~= 'table' then return false end
  for i = 1, EVENT_WIDTH do
    if type(record[i]) ~= 'string' then return false end
  end
  return true
end

if #due > 0 then
  local request, archive = cjson.decode(ARGV[2]), readArchive(KEYS[8])
  local objection = archiveObjection(archive, ARGV[3])
  if objection then return cjson.encode({ outcome = objection }) end
  -- Only to fail before the first write if the key has the wrong type.
  redis.call('ZCARD', refusedSchedule)

  local events, places, named, refused, done, bytes, taken = {}, {}, {}, {}, {}, 0, 0
  local function refuse(place, reason)
    table.insert(refused, due[place + 1])
    table.insert(refused, due[place])
    table.insert(refusals, fromSortable(due[place]))
    table.insert(refusals, reason)
  end

  for place = 1, #due, 2 do
    if bytes >= MAX_BYTES then break end
    local json = redis.call('HGET', records, due[place]) or ''
    local _, record = pcall(cjson.decode, json)
    bytes, taken = bytes + #json, taken + 1
    if isEvent(record) then
      for i = 1, EVENT_WIDTH do events[#places * EVENT_WIDTH + i] = record[i] end
      places[#places + 1], named[due[place]] = place, record[8] and record
    else
      refuse(place, 'unreadable')
    end
  end

  local keys = { stream = KEYS[1], index = KEYS[2], dedup = KEYS[3], once = KEYS[4], meta = KEYS[8] }
  local function coldOf(lacking) return coldVersions(archive, lacking, request.looked) end
  local append, finish = openAppender(keys, events, { dedupMs = tonumber(ARGV[1]), aliases = request.aliases }, coldOf)
  if not append then return cjson.encode({ outcome = 'cold', keys = finish, through = archive.onlyThrough }) end
  for n, place in ipairs(places) do
    if append(n, n) then refuse(place, 'changed') else done[#done + 1] = due[place] end
  end
  for _, receipt in ipairs(finish()) do
    if string.sub(receipt, -9) == 'duplicate' then duplicates = duplicates + 1 end
  end
  stored = #done - duplicates

  callEach('ZADD', refusedSchedule, refused)
  callEach('HDEL', records, done)
  for member, record in pairs(named) do freeName(KEYS[9], record, member) end
  redis.call('ZREMRANGEBYRANK', schedule, 0, taken - 1)
end

local nextDue = tonumber(redis.call('ZRANGE', schedule, 0, 0, 'WITHSCORES')[2])
return { nextDue and math.max(nextDue - now, 0) or -1, stored, duplicates, refusals }
