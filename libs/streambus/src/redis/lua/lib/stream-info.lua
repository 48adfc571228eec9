-- XINFO STREAM as a table. A stream that does not exist reads as an empty one.
local function streamInfo(stream)
  local info = { length = 0, ['entries-added'] = 0, ['last-generated-id'] = '0-0', ['max-deleted-entry-id'] = '0-0' }
  local reply = redis.call('EXISTS', stream) == 1 and redis.call('XINFO', 'STREAM', stream) or {}
  for i = 1, #reply, 2 do info[reply[i]] = reply[i + 1] end
  return info
end

-- Redis forgets how many entries a stream has had when its key is deleted, so the bus also counts them in its meta.
local function countAdded(stream, meta, count)
  if count > 0 and redis.call('HINCRBY', meta, 'added', count) == count then
    redis.call('HSET', meta, 'added', streamInfo(stream)['entries-added'])
  end
end

-- How many entries a stream has ever had. A deleted key thus looks like a trim from outside, unless an archive restores it.
local function everAdded(info, meta)
  local counted, archived = unpack(redis.call('HMGET', meta, 'added', 'archivedThrough'))
  return math.max(info['entries-added'], not archived and tonumber(counted) or 0)
end
