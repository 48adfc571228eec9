--#include lib/archive
--#include archiving/lib/server

-- Why Redis may not accept an append now, if at all: 'archive-decides', or 'unverified' until the stream has been
-- compared with its archive on this server. `checked` is nil if the caller believes the topic has no archive, and '1'
-- if it has compared the two since it last connected. That stands in where the server hides its replication ID.
local function archiveObjection(archive, checked)
  if not archive then return checked and 'unverified' end
  if archive.decides then return 'archive-decides' end
  local server = serverId()
  return (archive.verifiedOn ~= server or (server == 'unknown' and checked ~= '1')) and 'unverified' or nil
end

-- Returns the versions of keys that the index lacks, from the caller's archive look-up: { through, versions, all? }.
-- The look-up is valid if it covers all trimmed entries, since any later event of those keys would be in the index.
-- With `all` it covered every key, and lists only keys that have events. Returns nil if the caller must look up again.
local function coldVersions(archive, keys, looked)
  if not archive or not archive.onlyThrough or #keys == 0 then return {} end
  if not looked or idBefore(looked.through, archive.onlyThrough) then return nil end
  for _, key in ipairs(looked.all and {} or keys) do
    if not looked.versions[key] then return nil end
  end
  return looked.versions
end
