#!lua flags=allow-oom
-- End dead letters, and open the gates that they hold: to run again with fresh attempts, or to be skipped.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, ids, redrive: boolean, ledgered: whether the group uses the Redis ledger, diedBy?: later ones stay }
-- Returns  how many of the IDs were dead letters
--#include consuming/lib/gates

local released, waiting, opened = 0, {}, {}
for _, id in ipairs(request.ids) do
  local json = redis.call('HGET', K.deadLetters, id)
  local letter = json and cjson.decode(json)
  if letter and letter.at <= (request.diedBy or math.huge) then
    released = released + 1
    changed('d', id)
    redis.call('HDEL', K.deadLetters, id)
    redis.call('ZREM', K.dead, sortable(id))
    redis.call('ZREM', K.deadByKey, keyPrefix(letter) .. sortable(id))
    redis.call('ZREM', K.held, sortable(id))
    if request.redrive then
      -- An entry that could not be read has no ledger field yet, and may be readable now.
      waiting[#waiting + 1] = { id, letter.gate, request.ledgered and letter.field == '' and UNKNOWN_FIELD or letter.field }
    else
      drop(id, 'skipped')
    end
    local holder = redis.call('HGET', K.gates, letter.gate)
    if holder == DEAD_HOLDER .. id or (request.redrive and not holder) then opened[#opened + 1] = letter.gate end
  end
end
if redis.call('EXISTS', K.dead, K.unannounced) == 0 then redis.call('UNLINK', K.frames) end
addWaiting(waiting)
openGates(opened)
commit()
return released
