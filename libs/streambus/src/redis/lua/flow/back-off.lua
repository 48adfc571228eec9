#!lua flags=allow-oom
-- Record for status that a group is backing off.
-- KEYS     flow
-- ARGV[1]  for how many ms    ARGV[2]  why
--#include lib/now
local flow, now = KEYS[1], nowMs()
local ends = tonumber(redis.call('HGET', flow, 'backOffUntil')) or 0
if ends < now then redis.call('HSET', flow, 'backOffSince', digits(now)) end
if ends < now + ARGV[1] then redis.call('HSET', flow, 'backOffUntil', digits(now + ARGV[1]), 'backOffReason', ARGV[2]) end
