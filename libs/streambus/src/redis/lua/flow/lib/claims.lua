-- With priorities, the topics that wait for a tenant's permits share them by weight. A topic has a claim from when it is
-- refused a permit, for as long as it keeps asking. A tenant's claims are JSON: by topic, { weight, progress, ends, latest }.
-- `progress` is the topic's permits divided by its weight.

-- How long a topic that gives way to another waits before it asks again.
local YIELD_MS = 50
-- How late a topic may ask again without losing its claim.
local LATE_MS = 250
-- Callers ask again within this time, however long they were told to wait.
local LONGEST_WAIT_MS = 15000

-- Gives how many permits a topic may take now. The second result is to be called with how many it took, and with how long
-- it must wait if that was too few.
local function openClaim(key, share, perMs, now)
  local claims, least, outranked = {}, nil, false
  for topic, claim in pairs(cjson.decode(redis.call('GET', key) or '{}')) do
    -- An end that is too far off dates from before Redis's clock stepped back.
    if claim.ends > now and claim.ends <= now + LONGEST_WAIT_MS + LATE_MS then claims[topic] = claim end
  end
  for topic, claim in pairs(claims) do
    if share.strict and claim.weight ~= share.weight then
      outranked = outranked or (topic ~= share.topic and claim.weight > share.weight)
    elseif topic ~= share.topic then
      least = math.min(least or claim.progress, claim.progress)
    end
  end
  -- A topic earns no credit while it has no work.
  local own = claims[share.topic] or { progress = least or 0 }
  local allowed = least and math.floor((least - own.progress) * share.weight) + share.lead or math.huge

  return outranked and 0 or allowed, function(taken, waitMs)
    local askAt = now + math.min(waitMs or 0, LONGEST_WAIT_MS)
    -- A backlog reaches the limit again within a window. A trickle does not, and must not hold the others up for longer.
    if waitMs then own.latest = askAt + perMs + LATE_MS elseif not own.latest then return end
    own.weight, own.progress, own.ends = share.weight, own.progress + taken / share.weight, math.min(askAt + LATE_MS, own.latest)
    claims[share.topic] = own
    redis.call('SET', key, cjson.encode(claims), 'PX', LONGEST_WAIT_MS + LATE_MS)
  end
end
