#!lua flags=allow-oom
-- Give a projection's keys and fields their names of format 3.
-- KEYS     seats, leases, open jobs, ended jobs
-- Returns  nothing
if redis.call('EXISTS', KEYS[1]) == 1 then redis.call('RENAME', KEYS[1], KEYS[2]) end

for _, key in ipairs({ KEYS[3], KEYS[4] }) do
  local jobs = redis.call('HGETALL', key)
  for i = 1, #jobs, 2 do
    -- Match only at the start of the JSON, since a repair job's documents may also have a property named "seat".
    local json, found = string.gsub(jobs[i + 1], '^({"id":"[^"]*",)"seat":', '%1"lease":')
    if found > 0 then redis.call('HSET', key, jobs[i], json) end
  end
end
