--#include lib/ids

-- What a stream's meta says of its archive, or nil if it has none. `onlyThrough` is the last ID that only the archive has.
-- `decides` means that appends commit in the archive first. Then `through` is the last entry that readers may see.
local function readArchive(meta)
  local through, start, trimmedThrough, verifiedOn, added, hasForeign =
    unpack(redis.call('HMGET', meta, 'archivedThrough', 'archiveStart', 'trimmedThrough', 'verifiedOn', 'committedAdded', 'hasForeign'))
  if not through then return nil end
  local trimmed, startId = string.match(start, '^(%d+) (.+)$')
  return {
    through = through, trimmed = tonumber(trimmed), trimmedThrough = startId, verifiedOn = verifiedOn,
    decides = added ~= false, added = tonumber(added), hasForeign = hasForeign ~= false,
    onlyThrough = trimmedThrough and trimmedThrough ~= startId and trimmedThrough or nil,
  }
end
