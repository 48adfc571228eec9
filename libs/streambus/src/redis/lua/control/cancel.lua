#!lua flags=allow-oom
-- Cancel an entry that is unread, waiting or running. A waiting one ends here; the others when a consumer next meets them.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, id, key?, gate?: in place of the key's, dryRun? }
-- Returns  'cancelled' | 'not-open' (finished, dead or not in the stream; nothing written)
--#include control/lib/place

local id = request.id
local member, gate = findWaiting(id, request.gate or (request.key and gateOf(request.key)))
local open = member or ownerOf(id) or (idBefore(readCursor(), id) and (isArchived(id) or redis.call('XRANGE', K.stream, id, id)[1]))
if not open then return 'not-open' end
if request.dryRun then return 'cancelled' end

if member then
  local wasFirst = waitingBehind(gate, 1)[1] == member
  redis.call('ZREM', K.waiting, member)
  changed('w', member)
  redis.call('SREM', K.cancelled, id)
  if redis.call('SREM', K.handedBack, id) == 1 then acknowledge({ id }) end
  drop(id, 'cancelled')

  local following = waitingBehind(gate, 1)[1]
  if following then redis.call('ZADD', K.waitingGates, digits(idMs((readMember(following, gate)))), gate) else redis.call('ZREM', K.waitingGates, gate) end
  if wasFirst then
    -- The key was waiting only on this entry's account (a retry, an unknown type or a rate limit), so end that wait.
    redis.call('ZREM', K.due, gate)
    redis.call('ZREM', K.suspects, gate)
    local holder = redis.call('HGET', K.gates, gate)
    local kind = holder and string.sub(holder, 1, 1)
    if kind == STUCK_HOLDER then redis.call('ZREM', K.stuck, string.sub(holder, 2) .. ' ' .. gate) end
    if kind == LINE_HOLDER then redis.call('ZREM', K.lines, string.sub(holder, 2) .. '\0' .. gate) end
    if kind == STUCK_HOLDER or kind == LINE_HOLDER or not holder then openGates({ gate }) end
  end
else
  redis.call('SADD', K.cancelled, id)
  shouldWake = true
end
commit()
return 'cancelled'
