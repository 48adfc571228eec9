--#include lib/now
--#include lib/chunks
--#include lib/ids
--#include lib/archive

-- Every script of a group takes the keys of GroupKeys.all, and in ARGV[1] a JSON request that names the `group`.
local K = {
  stream = KEYS[1], state = KEYS[2], types = KEYS[3], consumers = KEYS[4], gates = KEYS[5], batches = KEYS[6],
  waiting = KEYS[7], waitingGates = KEYS[8], due = KEYS[9], suspects = KEYS[10], stuck = KEYS[11], notes = KEYS[12],
  dead = KEYS[13], deadLetters = KEYS[14], cancelled = KEYS[15], handedBack = KEYS[16], ledger = KEYS[17],
  wake = KEYS[18], recent = KEYS[19], held = KEYS[20], dropped = KEYS[21], deadByKey = KEYS[22],
  lent = KEYS[23], frames = KEYS[24], unannounced = KEYS[25], unsaved = KEYS[26], saving = KEYS[27],
  lines = KEYS[28], inbox = KEYS[29], meta = KEYS[30],
}
local request = cjson.decode(ARGV[1])
local group, now = request.group, nowMs()

-- Entries pending under this name belong to no consumer and have no place in `waiting` yet.
local STRAYS = 'streambus-strays'

local archive = readArchive(K.meta)

-- Whether only the archive has the entry. It cannot be pending then, so `lent` records its consumer instead.
local function isArchived(id)
  return archive and archive.onlyThrough and not idBefore(archive.onlyThrough, id)
end

-- The consumer that has fetched an entry and not finished it, or nil.
local function ownerOf(id)
  local row = redis.pcall('XPENDING', K.stream, group, id, id, 1)[1]
  return row and row[2] or (archive and redis.call('HGET', K.lent, id)) or nil
end

-- What this script has counted, and what its caller should log.
local counts, notices = {}, {}
local shouldWake = false

local function count(counter, amount)
  if amount > 0 then counts[counter] = (counts[counter] or 0) + amount end
end

-- On an archived stream, `unsaved` lists the group's rows that have changed since its last save to the archive.
-- archiving/lib/rows explains the row names. The list may begin with EVERY_ROW, which asks for a full save.
local EVERY_ROW, MOST_UNSAVED = '*', 1000000
local unsaved = {}

local function changed(kind, name)
  if archive then unsaved[#unsaved + 1] = kind .. name end
end

-- Each save of a group has a revision, '<count of saves> <random>'. In the `saving` hash, `saved` is the last revision
-- that the archive is known to have, and there is an 'offer <revision>' field for each save begun since.
local function countOf(revision)
  return tonumber(string.match(revision or '0', '^%d+'))
end

-- The ledger is saved only if it can hold something that the archive's own business IDs do not cover.
local function savesLedger()
  return archive and (archive.hasForeign or redis.call('HEXISTS', K.state, 'savesLedger') == 1)
end

-- How many names have ever been pushed to `unsaved`, including those removed since.
local function unsavedEnd()
  return (tonumber(redis.call('HGET', K.saving, 'removed')) or 0) + redis.call('LLEN', K.unsaved)
end

local function changedWhole()
  if not archive then return end
  redis.call('HSET', K.saving, 'removed', digits(unsavedEnd()))
  redis.call('UNLINK', K.unsaved)
  redis.call('RPUSH', K.unsaved, EVERY_ROW)
end

-- An operator's change leaves a mark, by which its caller can tell when it has been saved, or that Redis has lost it.
if request.mark and archive then
  redis.call('RPUSH', K.unsaved, '')
  local listed = digits(unsavedEnd())
  redis.call('HSET', K.saving, 'mark ' .. request.mark, listed, 'mark latest', listed)
end

local function acknowledge(ids)
  if archive then callEach('HDEL', K.lent, ids) end
  for first = 1, #ids, CHUNK do
    redis.call('XACK', K.stream, group, unpack(ids, first, math.min(first + CHUNK - 1, #ids)))
  end
end

-- The options follow the IDs. Gives the claimed IDs, without those of entries that were deleted.
local function claim(consumer, ids, ...)
  local args = { unpack(ids) }
  for _, option in ipairs({ ... }) do args[#args + 1] = option end
  args[#args + 1] = 'JUSTID'
  return redis.call('XCLAIM', K.stream, group, consumer, 0, unpack(args))
end

local function reportLost(id)
  count('lost', 1)
  notices[#notices + 1] = { kind = 'lost', id = id }
end

local function groupExists()
  local probe = redis.pcall('XPENDING', K.stream, group, '0-1', '0-1', 1)
  if probe.err and not string.find(probe.err, 'NOGROUP') then error(probe) end
  return not probe.err
end

-- Ends every script: stores the counts and what has changed, and wakes idle consumers if there is new work for them. Gives that wake-up's ID.
local function commit()
  for counter, amount in pairs(counts) do redis.call('HINCRBY', K.state, counter, amount) end
  if unsaved[1] then
    callEach('RPUSH', K.unsaved, unsaved)
    if redis.call('LLEN', K.unsaved) > MOST_UNSAVED then changedWhole() end
  end
  if not shouldWake then return nil end
  local wakeId = redis.call('XADD', K.wake, 'MAXLEN', 1, '*', 'wake', '')
  redis.call('HSET', K.state, 'wakeId', wakeId)
  return wakeId
end
