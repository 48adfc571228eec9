#!lua flags=no-writes
-- Read a page of documents in the order of their IDs or of an index, and the catalog of the same moment.
-- KEYS     catalog, documents, and the IDs or the index entries
-- ARGV[1]  'ids', or for index entries 'ascending' | 'descending'
-- ARGV[2]  the least member    ARGV[3]  the IDs' prefix, or the entry past the last    ARGV[4]  most documents
-- ARGV[5]  the bytes after which the page ends
-- Returns  { catalog | nil, 1 if more follow or else 0, { { ID or entry, document }, … } }
local byId, limit, maxBytes = ARGV[1] == 'ids', tonumber(ARGV[4]), tonumber(ARGV[5])
-- No UTF-8 text holds the byte 255.
local from, to = '[' .. ARGV[2], '(' .. ARGV[3] .. (byId and '\255' or '')
local members = ARGV[1] == 'descending' and redis.call('ZREVRANGEBYLEX', KEYS[3], to, from, 'LIMIT', 0, limit + 1)
  or redis.call('ZRANGEBYLEX', KEYS[3], from, to, 'LIMIT', 0, limit + 1)
local page, bytes = {}, 0
for i = 1, math.min(#members, limit) do
  local member = members[i]
  local document = redis.call('HGET', KEYS[2], byId and member or string.sub(member, string.find(member, '\0', 1, true) + 1))
  page[i], bytes = { member, document }, bytes + #document
  if bytes > maxBytes then break end
end
return { redis.call('GET', KEYS[1]), #members > #page and 1 or 0, page }
