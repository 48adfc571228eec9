--#include consuming/lib/gates

-- By type: its flags in the group's list, or false if the group does not handle it. Every group gets entries without a type.
local flagsOf = setmetatable({ [''] = '' }, {
  __index = function(known, eventType)
    local record = redis.call('HGET', K.types, eventType)
    known[eventType] = record and string.match(record, '^%a*')
    return known[eventType]
  end,
})

-- Whether an entry's key is inside a payload that this process cannot decode. Any later entry might then share the key.
local function isStuck(eventType, gate, field)
  return field == UNKNOWN_FIELD and gate == '' and request.ordered and string.find(flagsOf[eventType] or '', 'k') ~= nil
end
