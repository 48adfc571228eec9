#!lua flags=allow-oom
-- Ask the writer to stop a job, if it is still open.
-- KEYS     open jobs, cancels
-- ARGV[1]  job ID
-- Returns  the job as JSON, or nil if it is not open (nothing written)
local job = redis.call('HGET', KEYS[1], ARGV[1])
if job then redis.call('SADD', KEYS[2], ARGV[1]) end
return job
