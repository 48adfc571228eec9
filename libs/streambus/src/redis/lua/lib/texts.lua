--#include lib/chunks

-- Decodes a list of strings: `length` NUL-terminated strings, or a JSON array if `length` is nil.
local function readTexts(text, length)
  if not length then return cjson.decode(text) end
  local parts = { struct.unpack(string.rep('s', math.min(length, CHUNK)), text) }
  local from = table.remove(parts)
  for place = CHUNK + 1, length do parts[place], from = struct.unpack('s', text, from) end
  return parts
end
