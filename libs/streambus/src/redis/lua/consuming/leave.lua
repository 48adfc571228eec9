#!lua flags=allow-oom
-- Remove a consumer, and hand back every entry that it still holds, without counting an attempt.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, consumer }
-- Returns  JSON: a Report (report.ts), or { missing: true } if the group is gone
--#include consuming/lib/evict
if not groupExists() then return '{"missing":true}' end
evict(request.consumer, false)
commit()
return cjson.encode({ counts = counts, notices = notices[1] and notices or nil })
