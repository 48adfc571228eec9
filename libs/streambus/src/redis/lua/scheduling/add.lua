#!lua
-- Store a batch of schedules for one stream, and announce it if one of them is now the earliest.
-- KEYS     schedule, scheduled events, once, names, meta, this writer's last batch
-- ARGV[1]  JSON { sequence, partitions, channel, stream }
-- ARGV[2…] per schedule: its due time, or '+' and its delay; its record; its `unique` token or ''; that token's ms;
--          its name or ''. It replaces the waiting one of its name. With '' for a due time it only removes that.
-- Returns  as publishing/append does, with '<id> 0' or '<id> 0 duplicate' per schedule
--#include lib/chunks
--#include lib/ids
--#include publishing/lib/batches

local schedule, events, once, names, meta, lastBatch = unpack(KEYS)
local batch = cjson.decode(ARGV[1])
local turnedAway = replyWithoutWriting(batch, meta, lastBatch)
if turnedAway then return turnedAway end
if redis.call('HEXISTS', meta, 'committedAdded') == 1 then return remember(batch, lastBatch, { outcome = 'archive-decides' }) end

local now = nowMs()
local earliest = tonumber(redis.call('ZRANGE', schedule, 0, 0, 'WITHSCORES')[2]) or math.huge

-- IDs rise as a stream's do, even if the clock steps back, so equal due times fire in call order.
local time, count = string.match(redis.call('HGET', meta, 'lastSchedule') or '0-0', '^(%d+)-(%d+)$')
if tonumber(time) < now then time, count = digits(now), -1 end

local receipts, dues, records, onces, tokens, announce = {}, {}, {}, {}, {}, false
-- `named` maps a name to the schedule that now has it, or false. `replaced` lists the schedules that lost their name.
local named, replaced = {}, {}

local function rename(name, member)
  if named[name] == nil then named[name] = redis.call('HGET', names, name) end
  replaced[#replaced + 1], named[name] = named[name] or nil, member
end

for at = 2, #ARGV, 5 do
  local when, record, token, _, name = unpack(ARGV, at, at + 4)
  local first = tokens[token]
  if token ~= '' and not first then
    local expiry, receipt = string.match(redis.call('HGET', once, token) or '', '^(%d+) (.+)$')
    if expiry and tonumber(expiry) > now then first = receipt end
  end
  if first then
    receipts[#receipts + 1] = first .. ' duplicate'
  elseif when == '' then
    receipts[#receipts + 1] = '0-0 0'
    rename(name, false)
  else
    count = count + 1
    local id = time .. '-' .. digits(count)
    local due = string.byte(when) == 43 and now + string.sub(when, 2) or tonumber(when)
    local member, size = sortable(id), #dues
    dues[size + 1], dues[size + 2], records[size + 1], records[size + 2] = digits(due), member, member, record
    receipts[#receipts + 1] = id .. ' 0'
    announce = announce or due < earliest
    if name ~= '' then rename(name, member) end
    if token ~= '' then
      tokens[token] = id .. ' 0'
      table.insert(onces, token)
      table.insert(onces, digits(now + ARGV[at + 3]) .. ' ' .. tokens[token])
    end
  end
end

-- Write `events` first: no read has checked that Redis key's type, so a WRONGTYPE must come before any other write.
callEach('HSET', events, records)
callEach('ZADD', schedule, dues)
callEach('HSET', once, onces)
for _, member in ipairs(replaced) do
  if redis.call('ZREM', schedule, member) == 1 then redis.call('HDEL', events, member) end
end
for name, member in pairs(named) do
  if member then redis.call('HSET', names, name, member) else redis.call('HDEL', names, name) end
end
if #dues > 0 then redis.call('HSET', meta, 'lastSchedule', time .. '-' .. digits(count)) end
-- An ACL user without channels can still schedule: schedulers that cannot subscribe look more often.
if announce then redis.pcall('PUBLISH', batch.channel, batch.stream) end
return remember(batch, lastBatch, { outcome = 'appended', receipts = table.concat(receipts, '\n'), refusals = {} })
