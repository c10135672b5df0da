-- Runs random cases of the kind ARGV[1] from the seed ARGV[2], and describes each in a line.

local state = tonumber(ARGV[2]) * 7919 + 1

-- The products stay exact, so every interpreter draws the same numbers.
local function below(limit)
  state = state * 48271 % 2147483647
  return state % limit
end

local function pick(items) return items[below(#items) + 1] end

local function join(most, piece)
  local pieces = {}
  for index = 1, below(most + 1) do pieces[index] = piece() end
  return table.concat(pieces)
end

local function number()
  local sign = pick {1, -1}
  local form = below(5)
  if form == 0 then return sign * below(300) end
  if form == 1 then return sign * (2 ^ below(64) - below(2)) end
  if form == 2 then return sign * below(1e6) / 1000 end
  if form == 3 then return sign * below(1e9) * 2 ^ (below(60) - 30) end
  return sign * below(1e9) * 2 ^ (below(2000) - 1040)
end

local function byte() return string.char(below(256)) end

local function text()
  return join(pick {3, 40, 300}, function() return below(8) == 0 and byte() or 'a' end)
end

-- Each map has one entry unless `wide`, so that its text does not depend on the order of a table.
local function value(depth, wide)
  local form = below(depth > 0 and 7 or 4)
  if form == 0 then return text() end
  if form == 1 then return below(2) == 0 end
  if form < 4 then return number() end
  local items = {}
  for index = 1, (form < 6 or wide) and below(pick {4, 20}) or 1 do
    items[form < 6 and index or text()] = value(depth - 1, wide)
  end
  return items
end

local function damage(input)
  local at = below(#input + 1)
  return input:sub(1, at) .. join(1, byte) .. input:sub(at + 1 + below(3))
end

local json_pieces = {
  '[', '[', ']', '{', '}', ',', ':', ' ', '"', '"k"', '"k":', '\\', '\\u', 'd83d', 'DE00', '\\n',
  'true', 'null', '-', '+', '0', '1', '25', '.', 'e', 'E', 'x', 'p', 'inf', 'nan', '(', ')', '\0',
}

local options = {
  '<', '>', '!', '!2', '!4', ' ', 'b', 'B', 'h', 'H', 'l', 'L', 'T', 'i', 'I', 'i3', 'I5', 'i7',
  'i12', 'f', 'd', 'x', 'c', 'c3', 'c0', 's',
}

local function format() return join(6, function() return pick(options) end) end

-- The default precision gets half of the cases.
local function precision() return pick {14, 1 + below(14)} end

-- Each gives a function and its arguments.
local cases = {
  json_encoding = function()
    return json('encode_number_precision', precision()).encode, value(3)
  end,
  json_round_trips = function()
    return function(item) return cjson.decode(cjson.encode(item)) end, value(2, true)
  end,
  damaged_json = function() return cjson.decode, damage(cjson.encode(value(2))) end,
  json_tokens = function()
    local decode = json('decode_invalid_numbers', below(2) == 0).decode
    return decode, join(6, function() return pick(json_pieces) end)
  end,
  message_packing = function() return cmsgpack.pack, value(3), value(0) end,
  message_pack_round_trips = function()
    return function(...) return cmsgpack.unpack(cmsgpack.pack(...)) end, value(2, true), value(0)
  end,
  damaged_message_pack = function()
    local input = below(2) == 0 and join(8, byte) or damage(cmsgpack.pack(value(2), value(0)))
    return cmsgpack.unpack_limit, input, below(4), pick {0, 0, 1}
  end,
  struct_sizes = function() return struct.size, format() end,
  struct_packing = function()
    return struct.pack, format(), number(), number(), value(0), text()
  end,
  struct_unpacking = function()
    local function small() return string.char(pick {0, 1, 3, below(256)}) end
    -- The sizes of `c0` stay small, since C does not define the conversion of the others.
    return struct.unpack, (format():gsub('c0', 'Bc0')), join(40, small), 1 + below(3)
  end,
  bits = function()
    local name = pick {
      'tobit', 'tohex', 'bnot', 'band', 'bor', 'bxor', 'lshift', 'rshift', 'arshift', 'rol', 'ror',
      'bswap',
    }
    return bit[name], number(), number(), number()
  end,
}

local function describe(run, ...) return show_all(...) .. ' gives ' .. show_all(pcall(run, ...)) end

local lines = {}
for index = 1, 100 do lines[index] = describe(cases[ARGV[1]]()) end
return lines
