#!lua flags=no-writes
-- Count IDs or index entries, and read the catalog of the same moment.
-- KEYS     catalog, and the IDs or the index entries
-- ARGV     the bounds, as ZLEXCOUNT takes them
-- Returns  { catalog | nil, count }
return { redis.call('GET', KEYS[1]), redis.call('ZLEXCOUNT', KEYS[2], ARGV[1], ARGV[2]) }
