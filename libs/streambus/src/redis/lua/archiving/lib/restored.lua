--#include lib/archive

-- Changes whenever the stream is restored, so that two processes which both find it behind restore it once.
local function restoreMark(archive, intact)
  if not archive then return '' end
  return table.concat({ archive.through, archive.onlyThrough or '', tostring(archive.decides), tostring(intact) }, ' ')
end
