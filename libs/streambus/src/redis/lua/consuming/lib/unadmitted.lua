--#include consuming/lib/group

-- A consumer reads entries with a plain XREADGROUP, and then offers them to an exchange. `cursor` in the group's state is the
-- last that an exchange has admitted, so an entry that is pending after it has only been read.

-- The ID and the reader of the first such entry, or nil. Another program's consumers are left alone.
local function firstUnadmitted(after)
  while true do
    local row = redis.pcall('XPENDING', K.stream, group, '(' .. after, '+', 1)[1]
    if not row then return nil end
    -- Matches the consumer names that core/background/process-name.ts makes.
    if string.find(row[2], '%-%d+%-%x%x%x%x%x%x%x%x$') then return { id = row[1], reader = row[2] } end
    after = row[1]
  end
end

-- Whether the entries after an ID begin in the archive, so that XREADGROUP would skip some.
local function isBehindRedis(cursor)
  return archive and archive.onlyThrough and idBefore(cursor, archive.onlyThrough)
end
