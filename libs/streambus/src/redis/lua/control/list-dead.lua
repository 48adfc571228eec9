#!lua flags=no-writes
-- Read a page of dead letters, oldest first, without their entries.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, limit, after?, key?: only those that may have it, or else holding?: only those that hold theirs }
-- Returns  { { id, the letter as JSON, its frames or nil, the number waiting behind it or -1 if it holds no key }, … }
--#include consuming/lib/gates
--#include consuming/lib/surroundings

local after = request.after and sortable(request.after) or ''

local function ofKey(key)
  local found = {}
  for _, prefix in ipairs({ keyPrefix({ type = true, key = key }), keyPrefix({}) }) do
    local from, to = '(' .. prefix .. after, '(' .. prefix .. '\255'
    for _, member in ipairs(redis.call('ZRANGEBYLEX', K.deadByKey, from, to, 'LIMIT', 0, request.limit)) do
      found[#found + 1] = string.sub(member, #prefix + 1)
    end
  end
  table.sort(found, function(a, b) return idBefore(fromSortable(a), fromSortable(b)) end)
  return { unpack(found, 1, math.min(#found, request.limit)) }
end

local members = request.key and ofKey(request.key)
  or redis.call('ZRANGEBYLEX', request.holding and K.held or K.dead, '(' .. after, '+', 'LIMIT', 0, request.limit)
local rows = {}
for i, member in ipairs(members) do
  local id = fromSortable(member)
  local json = redis.call('HGET', K.deadLetters, id)
  rows[i] = { id, json, surroundingsOf(id, cjson.decode(json)) }
end
return rows
