--#include lib/now
--#include lib/archive
--#include lib/stream-info

-- Whether a stream still has everything copied to it from the archive. Another program may have deleted it.
local function isIntact(archive, info)
  return info['entries-added'] >= archive.added and not idBefore(info['last-generated-id'], archive.through)
end

-- Moves every group that has read past the archive's last entry back to that entry.
local function putGroupsBack(stream, archive)
  for _, row in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
    local group, after, lastRead = row[2], '(' .. archive.through, nil
    for i = 1, #row, 2 do
      if row[i] == 'last-delivered-id' then lastRead = row[i + 1] end
    end
    if idBefore(archive.through, lastRead) then
      for _, pending in ipairs(redis.call('XPENDING', stream, group, after, '+', 1000000)) do redis.call('XACK', stream, group, pending[1]) end
      redis.call('XGROUP', 'SETID', stream, group, archive.through, 'ENTRIESREAD', digits(archive.added))
    end
  end
end

-- Moves entries that other programs have added into the stream's inbox, to be committed like any event, and resets the
-- stream's last ID so that the archive's next ID fits. Returns false if more remain; the stream must not be read yet.
local function setAside(stream, meta, inbox, archive)
  local MOST = 500
  local entries = redis.call('XRANGE', stream, '(' .. archive.through, '+', 'COUNT', MOST)
  local info = streamInfo(stream)
  -- XSETID cannot set either ID back to 0-0, so 0-1 stands for none.
  local last = archive.through == '0-0' and '0-1' or archive.through
  if not idBefore(last, info['last-generated-id']) and #entries == 0 or not isIntact(archive, info) then return true end
  redis.call('HSETNX', meta, 'deletedBefore', info['max-deleted-entry-id'])
  redis.call('HSET', meta, 'hasForeign', 1)
  putGroupsBack(stream, archive)
  for _, entry in ipairs(entries) do
    redis.call('XADD', inbox, '*', unpack(entry[2]))
    redis.call('XDEL', stream, entry[1])
  end
  if #entries == MOST then return false end

  local deleted = redis.call('HGET', meta, 'deletedBefore')
  redis.call('HDEL', meta, 'deletedBefore')
  if deleted == '0-0' or idBefore(last, deleted) then deleted = '0-1' end
  redis.call('XSETID', stream, info['last-generated-id'], 'ENTRIESADDED', digits(archive.added), 'MAXDELETEDID', deleted)
  redis.call('XSETID', stream, last)
  return true
end
