#!lua flags=allow-oom
-- Compare a group with the archive's revision of it.
-- KEYS     as consuming/lib/group lists them
-- ARGV[1]  JSON { group, stored?: that revision }
-- Returns  as `compareRevision` gives it
--#include archiving/lib/revision
return compareRevision(request.stored)
