#!lua
-- Store a batch of schedules for one stream, and announce it if one of them is now the earliest.
-- KEYS     schedule, scheduled events, once, meta, this writer's last batch
-- ARGV[1]  JSON { sequence, partitions, channel, stream }
-- ARGV[2…] per schedule: its due time, or '+' and its delay; its record; its `unique` token or ''; that token's ms
-- Returns  as publishing/append does, with '<id> 0' or '<id> 0 duplicate' per schedule
--#include lib/chunks
--#include lib/ids
--#include publishing/lib/batches

local schedule, events, once, meta, lastBatch = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local batch = cjson.decode(ARGV[1])
local turnedAway = replyWithoutWriting(batch, meta, lastBatch)
if turnedAway then return turnedAway end

local now = nowMs()
local earliest = tonumber(redis.call('ZRANGE', schedule, 0, 0, 'WITHSCORES')[2]) or math.huge

-- IDs rise as a stream's do, even if the clock steps back, so equal due times fire in call order.
local time, count = string.match(redis.call('HGET', meta, 'lastSchedule') or '0-0', '^(%d+)-(%d+)$')
if tonumber(time) < now then time, count = digits(now), -1 end

local receipts, dues, records, onces, tokens, announce = {}, {}, {}, {}, {}, false
for at = 2, #ARGV, 4 do
  local when, record, token = ARGV[at], ARGV[at + 1], ARGV[at + 2]
  local first = tokens[token]
  if token ~= '' and not first then
    local expiry, receipt = string.match(redis.call('HGET', once, token) or '', '^(%d+) (.+)$')
    if expiry and tonumber(expiry) > now then first = receipt end
  end
  if first then
    receipts[#receipts + 1] = first .. ' duplicate'
  else
    count = count + 1
    local id = time .. '-' .. digits(count)
    local due = string.byte(when) == 43 and now + string.sub(when, 2) or tonumber(when)
    local member, size = sortable(id), #dues
    dues[size + 1], dues[size + 2], records[size + 1], records[size + 2] = digits(due), member, member, record
    receipts[#receipts + 1] = id .. ' 0'
    announce = announce or due < earliest
    if token ~= '' then
      tokens[token] = id .. ' 0'
      table.insert(onces, token)
      table.insert(onces, digits(now + ARGV[at + 3]) .. ' ' .. tokens[token])
    end
  end
end

-- The events go first: theirs is the one key whose type no read has checked.
callEach('HSET', events, records)
callEach('ZADD', schedule, dues)
callEach('HSET', once, onces)
if #dues > 0 then redis.call('HSET', meta, 'lastSchedule', time .. '-' .. digits(count)) end
-- An ACL user without channels can still schedule: schedulers that cannot subscribe look more often.
if announce then redis.pcall('PUBLISH', batch.channel, batch.stream) end
return remember(batch, lastBatch, { outcome = 'appended', receipts = table.concat(receipts, '\n'), refusals = {} })
