-- Executes one proxy's batch of transactions, each atomically. All are validated before anything is written to Redis.
--
-- ARGV[2] is a batch header followed by items, each of which starts with a one-letter tag. Keys are 32 hex digits;
-- times are in milliseconds.
--   s  the proxy's complete contribution to a counter, which replaces the stored copy
--   r  the version of a record that the transaction read
--   w  a record that it writes, prefixed with its version; an all-zero version without a value erases the record
--   c  its delta to a counter
--   b  its delta to a bucket
--   t  the end of the transaction
-- The response has a status for each transaction (c committed, a conflict, l deferred), the usage (v) of the batch's
-- counters and buckets, and the current value (r) of each record that was read at a stale version.

local pack, unpack_from, call = struct.pack, struct.unpack, redis.call
local max = math.max

local PREFIX = "loopcurb:"
local RECORD_PREFIX, COUNTER_PREFIX, BUCKET_PREFIX = PREFIX .. "record:", PREFIX .. "counter:", PREFIX .. "bucket:"
local PROXY_PREFIX, HOLDING_PREFIX = PREFIX .. "proxy:", PREFIX .. "holding:"
local LEASES_KEY, RESTORING_KEY, RESERVATION_KEY = PREFIX .. "leases", PREFIX .. "restoring", PREFIX .. "turn"

local MINUTE, DAY = 60000, 86400000
local MAX_HOLD_TTL = 2 * DAY
local MAX_PERIOD_TTL = 40 * DAY
local RESTORING_TTL = 1000 -- two heartbeat intervals, so that every proxy detects the data loss
local RESERVATION_TTL = 50
local ABSENT_VERSION = string.rep("\0", 8)
local NO_LIMIT = math.huge

local is_new_server, request = ARGV[1] == "new", ARGV[2]
-- `replica_id` identifies the data dir. `joined_at` is the sequence number of the batch that registered the proxy here,
-- according to the proxy.
local replica_id, process_id, sequence_number, last_acknowledged, joined_at, deadline, lease_duration,
  has_more_counters, position = unpack_from("<c16c16dddddd", request)

local time = call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function format_integer(value)
  return string.format("%.0f", value)
end

-- Counters. Each is a Redis hash with a `total` field and one field per replica, which has that replica's contribution.

local function load_counter(key, owner)
  local stored = call("HMGET", COUNTER_PREFIX .. key, "total", owner)
  local counter = { spent = 0, held = 0, expires_at = 0, key_expires_at = 0 }
  local replica = { process_id = process_id, prior_spent = 0, spent = 0, held = 0, charge_on_expiry = 0 }
  if stored[1] then
    counter.spent, counter.held, counter.expires_at, counter.key_expires_at = unpack_from("<dddd", stored[1])
  end
  if stored[2] then
    replica.process_id, replica.prior_spent, replica.spent, replica.held, replica.charge_on_expiry =
      unpack_from("<c16dddd", stored[2])
  end
  counter.replica, counter.was_holding = replica, replica.held > 0
  return counter
end

local function set_replica_counter(counter, prior_spent, spent, held, charge_on_expiry)
  local replica = counter.replica
  prior_spent, held = max(prior_spent, replica.prior_spent), max(held, 0)
  counter.spent = counter.spent + (prior_spent - replica.prior_spent) + (spent - replica.spent)
  counter.held = max(counter.held + (held - replica.held), 0)
  replica.prior_spent, replica.spent, replica.held = prior_spent, spent, held
  replica.charge_on_expiry = max(charge_on_expiry, 0)
  counter.is_modified = true
end

local function charge_expired_holds(counter)
  local replica = counter.replica
  set_replica_counter(counter, replica.prior_spent, replica.spent + replica.charge_on_expiry, 0, 0)
end

local function save_counter(key, owner, counter)
  local replica = counter.replica
  local required_expiry = max(counter.expires_at, now + (counter.held > 0 and MAX_HOLD_TTL or MINUTE))
  local should_update_expiry = math.abs(required_expiry - counter.key_expires_at) > MINUTE / 2
  if should_update_expiry then
    counter.key_expires_at = required_expiry
  end
  call("HSET", COUNTER_PREFIX .. key,
    "total", pack("<dddd", counter.spent, counter.held, counter.expires_at, counter.key_expires_at),
    owner, pack("<c16dddd", replica.process_id, replica.prior_spent, replica.spent, replica.held,
      replica.charge_on_expiry))
  if should_update_expiry then
    call("PEXPIREAT", COUNTER_PREFIX .. key, format_integer(required_expiry + MINUTE))
  end
end

local counters = {}

local function get_counter(key)
  local counter = counters[key]
  if not counter then
    counter = load_counter(key, replica_id)
    counters[key] = counter
    local replica = counter.replica
    if replica.process_id ~= process_id then
      charge_expired_holds(counter)
      replica.process_id, replica.prior_spent, replica.spent = process_id, replica.prior_spent + replica.spent, 0
    end
  end
  return counter
end

-- Buckets. Each stores its deficit (the tokens missing from a full bucket) and the time of its last update.

local buckets = {}

local function get_bucket(key, limit)
  local bucket = buckets[key]
  if not bucket then
    bucket = { deficit = 0, limit = limit }
    buckets[key] = bucket
    local stored = call("GET", BUCKET_PREFIX .. key)
    if stored then
      local deficit, updated_at = unpack_from("<dd", stored)
      bucket.deficit = max(0, deficit - max(0, now - updated_at) * limit / MINUTE)
    end
  end
  return bucket
end

-- Proxies. Each has a lease, the set of counters on which it has holds, and its last response.

local JOINED_OFFSET = 24

local function cache_response(response)
  call("SET", PROXY_PREFIX .. replica_id, pack("<c16dd", process_id, sequence_number, joined_at) .. response, "PX", DAY)
  return response
end

-- Charges the holds of `owner`. If that proxy is still alive, it rejoins and resends its counters, which reverses this.
local function expire_replica(owner)
  for _, key in ipairs(call("SMEMBERS", HOLDING_PREFIX .. owner)) do
    local counter = load_counter(key, owner)
    if counter.was_holding then
      charge_expired_holds(counter)
      save_counter(key, owner, counter)
    end
  end
  call("DEL", HOLDING_PREFIX .. owner)
  call("ZREM", LEASES_KEY, owner)
  if call("EXISTS", PROXY_PREFIX .. owner) == 1 then
    call("SETRANGE", PROXY_PREFIX .. owner, JOINED_OFFSET, pack("<d", -1))
  end
end

local function renew_lease()
  local lease_expires_at = tonumber(call("ZSCORE", LEASES_KEY, replica_id)) or 0
  call("ZADD", LEASES_KEY, format_integer(now + lease_duration), replica_id)
  call("PEXPIRE", LEASES_KEY, format_integer(MAX_PERIOD_TTL))
  -- If this proxy's lease expired too, the server may have been unavailable, so expire no other replica.
  if lease_expires_at > now then
    for _, owner in ipairs(call("ZRANGEBYSCORE", LEASES_KEY, "-inf", format_integer(now), "LIMIT", 0, 4)) do
      expire_replica(owner)
    end
  end
end

-- Transactions.

local versions, writes, stale_reads = {}, {}, {}
-- Keys used by transactions that must be retried. Later transactions on these keys must not commit before them.
local pending_reads, pending_writes, pending_settlements = {}, {}, {}
local is_restoring, reservation

local function get_version(key)
  local version = versions[key]
  if not version then
    version = call("GETRANGE", RECORD_PREFIX .. key, 0, 7)
    version = version == "" and ABSENT_VERSION or version
    versions[key] = version
  end
  return version
end

local function is_reserved_by_other_process(key)
  return reservation and reservation:sub(1, 16) ~= process_id and reservation:find(key, 17, true)
end

local function validate_transaction(transaction, needs_usage)
  local is_valid, is_deferred = not needs_usage and now <= deadline, false
  for key, version in pairs(transaction.reads) do
    stale_reads[key] = stale_reads[key] or get_version(key) ~= version
    is_valid = is_valid and get_version(key) == version and not pending_writes[key]
  end
  for key in pairs(transaction.writes) do
    is_valid = is_valid and not (pending_reads[key] or pending_writes[key] or is_reserved_by_other_process(key))
  end
  for key, delta in pairs(transaction.counters) do
    local counter = get_counter(key)
    is_valid = is_valid and max(counter.spent, delta.min_spent) + counter.held <= delta.max_prior_usage
      and not pending_settlements[key]
    is_deferred = is_deferred or (is_restoring and (needs_usage or delta.max_prior_usage ~= NO_LIMIT))
  end
  for key, delta in pairs(transaction.buckets) do
    local bucket = get_bucket(key, delta.limit)
    is_valid = is_valid and bucket.deficit <= delta.max_prior_usage
  end
  return is_deferred and "l" or is_valid and "c" or "a"
end

local function commit_transaction(transaction)
  for key, write in pairs(transaction.writes) do
    versions[key], writes[key] = write.value:sub(1, 8), write
  end
  for key, delta in pairs(transaction.counters) do
    if delta.is_ordered or delta.max_prior_usage ~= NO_LIMIT then
      local counter = counters[key]
      local replica = counter.replica
      local spent = replica.spent + delta.spent
      counter.spent, counter.expires_at = max(counter.spent, delta.min_spent), max(counter.expires_at, delta.expires_at)
      set_replica_counter(counter, delta.restored - spent, spent, replica.held + delta.held,
        replica.charge_on_expiry + delta.charge_on_expiry)
    end
  end
  for key, delta in pairs(transaction.buckets) do
    local bucket = buckets[key]
    bucket.deficit, bucket.is_modified = max(0, bucket.deficit + delta.spent), bucket.is_modified or delta.spent ~= 0
  end
end

-- Records on which a transaction conflicts repeatedly. They are reserved for this proxy's next batch.
local starved_keys = {}

local function mark_pending(transaction, is_starving)
  for key in pairs(transaction.reads) do
    pending_reads[key] = true
    if is_starving and stale_reads[key] then
      starved_keys[#starved_keys + 1] = key
    end
  end
  for key in pairs(transaction.writes) do
    pending_writes[key] = true
  end
  for key, delta in pairs(transaction.counters) do
    pending_settlements[key] = pending_settlements[key] or delta.is_ordered
  end
end

local function make_transaction()
  return { reads = {}, writes = {}, counters = {}, buckets = {} }
end

local function process_items(response)
  local transaction = make_transaction()
  while position <= #request do
    local tag, key = request:sub(position, position), request:sub(position + 1, position + 32)
    local payload_position = position + 33
    if tag == "r" then
      transaction.reads[key], position = unpack_from("c8", request, payload_position)
    elseif tag == "w" then
      local lifetime, size, start = unpack_from("<dd", request, payload_position)
      position = start + size
      transaction.writes[key] = { lifetime = lifetime, value = request:sub(start, position - 1) }
    elseif tag == "c" then
      local max_prior_usage, spent, held, charge_on_expiry, min_spent, restored, expires_at, is_ordered
      max_prior_usage, spent, held, charge_on_expiry, min_spent, restored, expires_at, is_ordered, position =
        unpack_from("<dddddddd", request, payload_position)
      transaction.counters[key] = { max_prior_usage = max_prior_usage, spent = spent, held = held,
        charge_on_expiry = charge_on_expiry, min_spent = min_spent, restored = restored, expires_at = expires_at,
        is_ordered = is_ordered == 1 }
    elseif tag == "b" then
      local max_prior_usage, spent, limit
      max_prior_usage, spent, limit, position = unpack_from("<ddd", request, payload_position)
      transaction.buckets[key] = { max_prior_usage = max_prior_usage, spent = spent, limit = limit }
    elseif tag == "s" then
      local counter = get_counter(key)
      local prior_spent, spent, held, charge_on_expiry, expires_at
      prior_spent, spent, held, charge_on_expiry, expires_at, position =
        unpack_from("<ddddd", request, payload_position)
      counter.expires_at = max(counter.expires_at, expires_at)
      set_replica_counter(counter, prior_spent, spent, held, charge_on_expiry)
    else
      local needs_usage, is_starving
      needs_usage, is_starving, position = unpack_from("<dd", request, position + 1)
      local status = validate_transaction(transaction, needs_usage == 1)
      if status == "c" then
        commit_transaction(transaction)
      else
        mark_pending(transaction, is_starving == 1)
      end
      response[#response + 1] = status
      transaction = make_transaction()
    end
  end
end

local function save_records(response)
  for key, write in pairs(writes) do
    if versions[key] == ABSENT_VERSION then
      call("DEL", RECORD_PREFIX .. key)
    else
      call("SET", RECORD_PREFIX .. key, write.value, "PX", format_integer(write.lifetime))
    end
  end
  for key, is_stale in pairs(stale_reads) do
    if is_stale then
      local value = (call("GET", RECORD_PREFIX .. key) or ABSENT_VERSION):sub(9)
      response[#response + 1] = "r" .. key .. pack("<dd", call("PTTL", RECORD_PREFIX .. key) + 1, #value) .. value
    end
  end
end

local function save_counters_and_buckets(response)
  local acquired_keys, released_keys = {}, {}
  for key, counter in pairs(counters) do
    if counter.is_modified then
      save_counter(key, replica_id, counter)
    end
    if counter.was_holding ~= (counter.replica.held > 0) then
      table.insert(counter.was_holding and released_keys or acquired_keys, key)
    end
    response[#response + 1] = "v" .. key .. pack("<dd", counter.spent, counter.held)
  end
  if #released_keys > 0 then
    call("SREM", HOLDING_PREFIX .. replica_id, unpack(released_keys))
  end
  if #acquired_keys > 0 then
    call("SADD", HOLDING_PREFIX .. replica_id, unpack(acquired_keys))
    call("PEXPIRE", HOLDING_PREFIX .. replica_id, format_integer(MAX_PERIOD_TTL))
  end
  for key, bucket in pairs(buckets) do
    if bucket.is_modified then
      local refill_duration = math.min(bucket.deficit / max(bucket.limit, 1) * MINUTE, MAX_PERIOD_TTL)
      call("SET", BUCKET_PREFIX .. key, pack("<dd", bucket.deficit, now), "PX", format_integer(refill_duration + 1))
    end
    response[#response + 1] = "v" .. key .. pack("<dd", math.ceil(bucket.deficit), 0)
  end
end

-- The batch.

local last_batch
last_batch, is_restoring, reservation = unpack(call("MGET", PROXY_PREFIX .. replica_id, RESTORING_KEY, RESERVATION_KEY))
local last_process_id, last_sequence_number, last_joined_at, last_response_position
if last_batch then
  last_process_id, last_sequence_number, last_joined_at, last_response_position = unpack_from("<c16dd", last_batch)
end
local is_known_process = last_process_id == process_id

-- After a restart or failover, the server may lack other proxies' writes even if it has all of this proxy's.
local has_lost_batches = joined_at > 0 and (not is_known_process or last_acknowledged > last_sequence_number)
if has_lost_batches or (is_new_server and call("EXISTS", LEASES_KEY) == 1) then
  call("SET", RESTORING_KEY, 1, "PX", RESTORING_TTL)
  is_restoring = true
end

if is_known_process and sequence_number == last_sequence_number then
  return last_batch:sub(last_response_position)
elseif is_known_process and sequence_number < last_sequence_number then
  return redis.error_reply("ERR stale batch: its sequence number is below the last executed one")
elseif has_lost_batches or not is_known_process or joined_at ~= last_joined_at then
  if not is_known_process then
    expire_replica(replica_id)
  end
  joined_at = sequence_number
  return cache_response(pack("<dd", joined_at, now))
end

if lease_duration > 0 then
  renew_lease()
end
if is_restoring and has_more_counters == 1 then
  call("PEXPIRE", RESTORING_KEY, RESTORING_TTL)
end

local response = { pack("<dd", joined_at, now) }
process_items(response)
save_records(response)
save_counters_and_buckets(response)

local owns_reservation = reservation and reservation:sub(1, 16) == process_id
if #starved_keys > 0 and not reservation then
  call("SET", RESERVATION_KEY, process_id .. table.concat(starved_keys), "PX", RESERVATION_TTL)
elseif owns_reservation then
  call("DEL", RESERVATION_KEY)
end
return cache_response(table.concat(response))
