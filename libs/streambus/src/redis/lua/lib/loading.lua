-- An entry's size is known only once it is loaded. So scripts load in steps that start small, and follow the sizes seen.
local STEP_BYTES = 2097152

-- Gives the size of each entry just loaded, their sum, and how many to load next: at most `most`, and four times `step`.
local function measure(entries, step, most)
  local sizes, total, largest = {}, 0, 1
  for i = 1, #entries do
    local fields, size = entries[i][2], 0
    for v = 2, #fields, 2 do size = size + #fields[v] end
    sizes[i], total = size, total + size
    if size > largest then largest = size end
  end
  return sizes, total, math.max(1, math.min(most, 4 * step, math.floor(STEP_BYTES / largest)))
end
