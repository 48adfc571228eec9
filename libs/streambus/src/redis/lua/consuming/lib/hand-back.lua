--#include consuming/lib/group

-- Stands in for "no owner" on servers without XNACK.
local NOBODY = 'streambus-handed-back'

local function releaseByClaim(ids)
  local released = 0
  for _, id in ipairs(ids) do
    local pending = redis.call('XPENDING', K.stream, group, id, id, 1)[1]
    if pending then
      released = released + #claim(NOBODY, { id }, 'TIME', 0, 'RETRYCOUNT', math.max(pending[4] - 1, 0))
    end
  end
  return released
end

-- Leaves entries pending without an owner, and takes this delivery off their count. They must be in `waiting` already.
local function handBack(all)
  if #all == 0 then return end
  local ids, released = {}, 0
  for _, id in ipairs(all) do
    if isArchived(id) then released = released + redis.call('HDEL', K.lent, id) else ids[#ids + 1] = id end
  end
  for first = 1, #ids, CHUNK do
    local chunk = { unpack(ids, first, math.min(first + CHUNK - 1, #ids)) }
    local reply = redis.pcall('XNACK', K.stream, group, 'SILENT', 'IDS', #chunk, unpack(chunk))
    released = released + (type(reply) == 'number' and reply or releaseByClaim(chunk))
  end
  callEach('SADD', K.handedBack, ids)
  count('handedBack', released)
  notices[#notices + 1] = { kind = 'handed-back', count = released }
end
