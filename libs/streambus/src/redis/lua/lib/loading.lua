-- An entry's size is known only once it is loaded. So scripts load in steps that start small, and follow the sizes seen.
local STEP_BYTES = 2097152

local function sizeOf(entry)
  local fields, size = entry[2] or {}, 0
  for v = 2, #fields, 2 do size = size + #fields[v] end
  return size
end

-- Gives the size of the entries just loaded, and how many to load next: at most `most`, and four times `step`.
local function measure(entries, step, most)
  local total, largest = 0, 1
  for i = 1, #entries do
    local size = sizeOf(entries[i])
    total = total + size
    if size > largest then largest = size end
  end
  return total, math.max(1, math.min(most, 4 * step, math.floor(STEP_BYTES / largest)))
end
