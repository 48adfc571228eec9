--#include lib/archive
--#include archiving/lib/server

-- Why Redis may not decide on an append now, if there is a reason: 'archive-decides', or 'unverified' until the stream has been
-- compared with its archive on this server. `checked` is nil if the caller takes the topic to have no archive, and otherwise
-- says whether the caller has compared them since it last connected, for a server that does not name itself.
local function archiveObjection(archive, checked)
  if not archive then return checked and 'unverified' end
  if archive.decides then return 'archive-decides' end
  local server = serverId()
  return (archive.verifiedOn ~= server or (server == 'unknown' and checked ~= '1')) and 'unverified' or nil
end

-- Gives the versions of keys that the index lacks, from the caller's look at the archive: { through, versions, all? }.
-- That holds if it saw all that has been trimmed, since any later event of those keys would be in the index. With `all`
-- it covered every key, and lists only those that have events. Gives nil if the caller must look again.
local function coldVersions(archive, keys, looked)
  if not archive or not archive.onlyThrough or #keys == 0 then return {} end
  if not looked or idBefore(looked.through, archive.onlyThrough) then return nil end
  for _, key in ipairs(looked.all and {} or keys) do
    if not looked.versions[key] then return nil end
  end
  return looked.versions
end
