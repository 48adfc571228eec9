-- XINFO STREAM as a table. A stream that does not exist reads as an empty one.
local function streamInfo(stream)
  local info = { length = 0, ['entries-added'] = 0, ['last-generated-id'] = '0-0', ['max-deleted-entry-id'] = '0-0' }
  local reply = redis.call('EXISTS', stream) == 1 and redis.call('XINFO', 'STREAM', stream) or {}
  for i = 1, #reply, 2 do info[reply[i]] = reply[i + 1] end
  return info
end
