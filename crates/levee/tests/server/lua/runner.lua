-- Runs the snippet in ARGV[1], in which ⏎ is a line break, and describes the outcome as text.
local function show(value, depth)
  local kind = type(value)
  if kind == 'string' then
    return string.format('%q', value)
  elseif kind == 'number' then
    return string.format('%.17g', value)
  elseif kind == 'nil' or kind == 'boolean' then
    return tostring(value)
  elseif kind ~= 'table' or depth == 3 then
    return kind
  end
  local entries = {}
  for key, item in pairs(value) do
    entries[#entries + 1] = show(key, depth + 1) .. '=' .. show(item, depth + 1)
  end
  table.sort(entries)
  return '{' .. table.concat(entries, ',') .. '}'
end

local function show_all(...)
  local values = {...}
  for index = 1, select('#', ...) do
    values[index] = show(values[index], 0)
  end
  return table.concat(values, ' ')
end

local snippet, problem = loadstring((ARGV[1]:gsub('⏎', '\n')), '=snippet')
return snippet and show_all(pcall(snippet)) or problem
