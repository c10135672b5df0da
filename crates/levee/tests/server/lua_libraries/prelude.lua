-- Goes before each snippet. `outcome` turns whatever a function returns or raises into exact text.

local function show(value, depth)
  local kind = type(value)
  if kind == 'number' then return string.format('%.17g', value) end
  if kind == 'string' then return '"' .. value .. '"' end
  if kind == 'boolean' then return tostring(value) end
  if kind ~= 'table' or depth > 20 then return kind end
  local entries = {}
  for key, item in pairs(value) do
    entries[#entries + 1] = show(key, depth + 1) .. '=' .. show(item, depth + 1)
  end
  table.sort(entries)
  return '{' .. table.concat(entries, ',') .. '}'
end

local function show_all(...)
  local values = {...}
  for index = 1, select('#', ...) do values[index] = show(values[index], 0) end
  return table.concat(values, ' ')
end

local function outcome(run) return show_all(pcall(run)) end

local function nest(depth)
  local value = {}
  for _ = 2, depth do value = {value} end
  return value
end

local function list(count)
  local items = {}
  for index = 1, count do items[index] = index end
  return items
end

-- A copy of cjson with one setting changed, since in Redis a change to cjson itself would last.
local function json(setting, ...)
  local copy = cjson.new()
  copy[setting](...)
  return copy
end
