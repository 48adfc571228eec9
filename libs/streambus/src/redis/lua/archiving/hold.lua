#!lua flags=allow-oom
-- Take, keep or give up the lease of a stream's archiver.
-- KEYS     meta
-- ARGV[1]  the caller    ARGV[2]  the lease in ms, or 0 to give it up
-- Returns  { 1 if the caller has it or else 0, the server's ID, how far the stream is archived, 1 if it is verified or else 0 }
--#include lib/now
--#include lib/archive
--#include archiving/lib/server
local meta, caller, leaseMs, now = KEYS[1], ARGV[1], tonumber(ARGV[2]), nowMs()
local archiver, expiry = string.match(redis.call('HGET', meta, 'archiver') or '', '^(%S+) (%d+)$')
local has = archiver == caller or not archiver or tonumber(expiry) <= now
if has then redis.call('HSET', meta, 'archiver', caller .. ' ' .. digits(now + leaseMs)) end
local archive, server = readArchive(meta) or {}, serverId()
return { has and 1 or 0, server, archive.through or '0-0', archive.verifiedOn == server and 1 or 0 }
