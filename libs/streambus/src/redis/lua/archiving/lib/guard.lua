--#include lib/archive
--#include archiving/lib/server

-- Whether appends must wait for a comparison with the archive. `known` is how far the caller knows it to reach, or nil
-- if the caller takes the topic to have no archive.
local function isUnverified(archive, known)
  if not archive then return known ~= nil end
  return archive.verifiedOn ~= serverId() or (known and idBefore(archive.through, known))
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
