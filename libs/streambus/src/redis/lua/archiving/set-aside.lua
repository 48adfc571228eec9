#!lua flags=allow-oom
-- Move some of the entries that other programs have added to a stream into its inbox, if the archive decides it.
-- KEYS     stream, meta, inbox
-- Returns  nothing
--#include archiving/lib/committed
local archive = readArchive(KEYS[2])
if archive and archive.decides then setAside(KEYS[1], KEYS[2], KEYS[3], archive) end
