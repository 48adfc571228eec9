--#include consuming/lib/gates

-- Returns a dead letter's stack frames (or false), and how many entries wait behind it (-1 if it holds no key).
local function surroundingsOf(id, letter)
  local holds, gate = redis.call('ZSCORE', K.held, sortable(id)), letter.gate
  local behind = holds and redis.call('ZLEXCOUNT', K.waiting, '[' .. gate .. '\0', '(' .. gate .. '\1') or -1
  return letter.frames and redis.call('HGET', K.frames, letter.frames) or false, behind
end
