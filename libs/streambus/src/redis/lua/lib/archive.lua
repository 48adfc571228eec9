--#include lib/ids

-- What a stream's meta says of its archive, or nil if it has none. `onlyThrough` is the last ID that only the archive has.
local function readArchive(meta)
  local through, start, trimmedThrough, verifiedOn, behind =
    unpack(redis.call('HMGET', meta, 'archivedThrough', 'archiveStart', 'trimmedThrough', 'verifiedOn', 'behind'))
  if not through then return nil end
  local trimmed, startId = string.match(start, '^(%d+) (.+)$')
  return {
    through = through, trimmed = tonumber(trimmed), trimmedThrough = startId, verifiedOn = verifiedOn, behind = behind,
    onlyThrough = trimmedThrough and trimmedThrough ~= startId and trimmedThrough or nil,
  }
end
