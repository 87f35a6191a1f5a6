/**
 * A space has a ledger of two keys: a sorted set of its keys by expiry, and a hash of their costs in which the
 * empty name holds the sum. For a key that a user wrote, the hash also has the user under `=` and the key's name,
 * and that user's sum under `@` and the user's name. The ledger itself expires with the last of those keys.
 */
export const STAMP_CHARS = 12;

const NOW = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)`;

/** Keys: the value, the expiries, the costs. Arguments: as named in its first line. An empty value deletes. */
export const SWAP = `
local name, expected, value, ttl, cost, ceiling, channel, message, user = unpack(ARGV)
if redis.call('GETRANGE', KEYS[1], 0, ${STAMP_CHARS - 1}) ~= expected then return 'changed' end
${NOW}
local function forget(old)
  local oldCost, owner = unpack(redis.call('HMGET', KEYS[3], old, '=' .. old))
  redis.call('HINCRBY', KEYS[3], '', 0 - (oldCost or 0))
  if owner and redis.call('HINCRBY', KEYS[3], '@' .. owner, 0 - (oldCost or 0)) <= 0 then
    redis.call('HDEL', KEYS[3], '@' .. owner)
  end
  redis.call('HDEL', KEYS[3], old, '=' .. old)
  redis.call('ZREM', KEYS[2], old)
end
for _, old in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', now, 'LIMIT', 0, 200)) do forget(old) end

local outcome = 'swapped'
local before, owner, sum, held = unpack(redis.call('HMGET', KEYS[3], name, '=' .. name, '', '@' .. user))
local growth = cost - (before or 0)
local free = ceiling - (sum or 0) - growth
local own = (held or 0) + (owner == user and growth or cost)
if value == '' then
  redis.call('DEL', KEYS[1])
  forget(name)
elseif growth > 0 and free < 0 then
  outcome = 'full'
elseif growth > 0 and user ~= '' and own > (expected == '' and free or ceiling / 2) then
  outcome = 'over-share'
else
  if owner then
    forget(name)
    growth = cost
  end
  if user ~= '' then
    redis.call('HSET', KEYS[3], '=' .. name, user)
    redis.call('HINCRBY', KEYS[3], '@' .. user, cost)
  end
  redis.call('SET', KEYS[1], value, 'PX', ttl)
  redis.call('ZADD', KEYS[2], now + ttl, name)
  redis.call('HSET', KEYS[3], name, cost)
  redis.call('HINCRBY', KEYS[3], '', growth)
end

local last = redis.call('ZRANGE', KEYS[2], -1, -1, 'WITHSCORES')[2] or 1
redis.call('PEXPIREAT', KEYS[2], last)
redis.call('PEXPIREAT', KEYS[3], last)
if outcome == 'swapped' and message ~= '' then redis.call('PUBLISH', channel, message) end
return outcome`;

/** Key: the expiries. */
export const COUNT = `${NOW}
return redis.call('ZCOUNT', KEYS[1], now + 1, '+inf')`;
