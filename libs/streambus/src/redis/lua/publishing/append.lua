#!lua
-- Append a batch of publish calls to one stream. Each call is stored whole or not at all.
-- KEYS     stream, index, dedup, once, the open, due and waiting instances, needs, meta, this publisher's last batch
-- ARGV[1]  JSON { sequence, partitions, dedupMs, sizes: [events per call], expected: { call: [{ key, version, id? }] },
--                 commands: { call: [field, note] }, onces: { event: [token, ms, former token?] }, unchecked?: [call], texts?, aliases?,
--                 imported?, looked?, instances?: { call: as sagas/lib/lists takes it }, saga?: its name as a reader },
--          with calls and events counted from 1
-- ARGV[2]  the events, as publishing/lib/append lists them: that many `texts`, each followed by NUL, or else JSON
-- ARGV[3]  for an archived topic, `checked` as archiving/lib/guard takes it
-- Returns  JSON { outcome: 'appended', receipts: one line per event, refusals: { call: as Refusal in core/publishing/refusal.ts } }
--          or { outcome: 'stale' | 'repartitioned' | 'unverified' | 'archive-decides' } or { outcome: 'cold', keys, through } (nothing
--          appended; see archiving/lib/guard). A resent batch gets its first reply again.
--#include publishing/lib/append
--#include publishing/lib/batches
--#include sagas/lib/lists
--#include lib/unindexed
--#include lib/texts

local batch, meta, lastBatch = cjson.decode(ARGV[1]), KEYS[9], KEYS[10]
local turnedAway = replyWithoutWriting(batch, meta, lastBatch)
if turnedAway then return turnedAway end
local archive = readArchive(meta)
local objection = archiveObjection(archive, ARGV[3])
if objection then return remember(batch, lastBatch, { outcome = objection }) end

local keys = { stream = KEYS[1], index = KEYS[2], dedup = KEYS[3], once = KEYS[4], meta = meta }
local events = readTexts(ARGV[2], batch.texts)
local unchecked, anyCold = {}, nil
if batch.unchecked and countUnindexed(keys.stream, keys.index, meta) > 0 then
  for _, call in ipairs(batch.unchecked) do unchecked[call] = true end
end
local function coldOf(lacking)
  anyCold = archive.onlyThrough and true
  return coldVersions(archive, lacking, batch.looked)
end
local append, finish = openAppender(keys, events, batch, archive and coldOf)
if not append then return remember(batch, lastBatch, { outcome = 'cold', keys = finish, through = archive.onlyThrough }) end

local refusals, listed, done, conditional = {}, {}, 0, next(batch.expected) ~= nil
for call, size in ipairs(batch.sizes) do
  local name = conditional and tostring(call)
  local refused, mayComeAgain = append(done + 1, done + size, name and batch.expected[name], unchecked[call], batch.imported, name and batch.commands[name])
  if refused then refusals[tostring(call)] = refused end
  -- Later calls must not overtake the refused one, so stop here. The writer sends them all again.
  if mayComeAgain then break end
  done = done + size
  if batch.instances and batch.instances[name] and not refused then listed[#listed + 1] = batch.instances[name] end
end
if listed[1] then listInstances({ open = KEYS[5], due = KEYS[6], waiting = KEYS[7] }, KEYS[8], batch.saga, listed) end
return remember(batch, lastBatch, { outcome = 'appended', receipts = table.concat(finish(), '\n'), refusals = refusals, anyCold = anyCold })
