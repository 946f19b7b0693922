-- The fleet's history: a stream of parcels from all proxies' ledgers, bounded in bytes and in age.

local STREAM, BYTES = "loopcurb:history", "loopcurb:history-bytes"
local MOST_BYTES = 128 * 1024 * 1024
local LONGEST = 35 * 86400000
local ENTRY_OVERHEAD = 40

local function parcel_of(entry)
  return entry[2][2]
end

-- ARGV[3] and on are parcels.
local function publish()
  if redis.call("EXISTS", STREAM) == 0 then
    redis.call("DEL", BYTES)
  end
  local bytes, newest
  for i = 3, #ARGV do
    newest = redis.call("XADD", STREAM, "*", "parcel", ARGV[i])
    bytes = redis.call("INCRBY", BYTES, #ARGV[i] + ENTRY_OVERHEAD)
  end
  local too_old = tonumber(newest:match("%d+")) - LONGEST
  -- In steps, so that the server is never busy for long. One large parcel can push out many small ones.
  for _ = 1, 5000 do
    local oldest = redis.call("XRANGE", STREAM, "-", "+", "COUNT", 1)[1]
    if not oldest or (bytes <= MOST_BYTES and tonumber(oldest[1]:match("%d+")) > too_old) then
      break
    end
    redis.call("XDEL", STREAM, oldest[1])
    bytes = redis.call("DECRBY", BYTES, #parcel_of(oldest) + ENTRY_OVERHEAD)
  end
  redis.call("PEXPIRE", STREAM, string.format("%.0f", LONGEST))
  redis.call("PEXPIRE", BYTES, string.format("%.0f", LONGEST))
  return ""
end

-- Answers with the next cursor, a space, and about ARGV[4] bytes of the parcels after the cursor in ARGV[3].
local function read()
  local cursor, parcels, bytes = ARGV[3], {}, 0
  while bytes < tonumber(ARGV[4]) do
    local found = redis.call("XREAD", "COUNT", 8, "STREAMS", STREAM, cursor)
    if not found then
      break
    end
    for _, entry in ipairs(found[1][2]) do
      cursor, parcels[#parcels + 1] = entry[1], parcel_of(entry)
      bytes = bytes + #parcel_of(entry)
    end
  end
  return cursor .. " " .. table.concat(parcels)
end

return ARGV[2] == "publish" and publish() or read()
