/**
 * The store's Lua scripts. Each gets two keys: the lease, a string that expires, and the history, a hash whose
 * fields docs/storage-format.md lists.
 *
 * Redis does not undo a script that fails, so each script takes effect through a single command. Terms and
 * versions stay decimal strings, because Lua prints a number with only 14 digits.
 */

export const STORED_FORMAT = '1';

/** Starts the reply of a script that found another format. The format follows. */
export const OTHER_FORMAT = 'other-format';

/** Every script takes the lease's holder first. */
function script(body: string): string {
  return `
    local lease, history, holder = KEYS[1], KEYS[2], ARGV[1]
    local function field(name, default) return redis.call('HGET', history, name) or default end
    local function holdsLease() return redis.call('GET', lease) == holder end
    local function mayWrite(term, version, hash)
      return holdsLease() and field('term') == term and field('version', '0') == version and field('hash', '') == hash
    end
    local format = field('format', '${STORED_FORMAT}')
    if format ~= '${STORED_FORMAT}' then return {'${OTHER_FORMAT}', format} end
    ${body}`;
}

export const SCRIPTS = {
  acquire: script(`
    local durationMs = ARGV[2]
    local current = redis.call('GET', lease) or holder
    if current == holder then redis.call('SET', lease, holder, 'PX', durationMs) end
    return current`),

  renew: script(`
    local durationMs = ARGV[2]
    return holdsLease() and redis.call('PEXPIRE', lease, durationMs)`),

  release: script(`
    return holdsLease() and redis.call('DEL', lease)`),

  beginTerm: script(`
    local minTerm = ARGV[2]
    if not holdsLease() then return false end
    local term = string.format('%.0f', math.max(field('term', '0') + 1, tonumber(minTerm)))
    redis.call('HSET', history, 'format', format, 'term', term)
    return term`),

  read: script(`
    local items = {}
    for index = 1, tonumber(field('count', '0')) do items[index] = field('item:' .. index, false) end
    return items`),

  append: script(`
    local term, lastVersion, lastHash, clusterId, version, hash, bytes = unpack(ARGV, 2)
    if not mayWrite(term, lastVersion, lastHash) or field('cluster-id') ~= clusterId then return false end
    local count = field('count') + 1
    redis.call('HSET', history, 'version', version, 'hash', hash, 'count', count, 'item:' .. count, bytes)
    return true`),

  // Items past the count are never read, so deleting them only frees memory, and may fail.
  replace: script(`
    local term, lastVersion, lastHash, clusterId, version, hash, bytes = unpack(ARGV, 2)
    if not mayWrite(term, lastVersion, lastHash) then return false end
    local oldCount = tonumber(field('count', '0'))
    redis.call('HSET', history, 'cluster-id', clusterId, 'version', version, 'hash', hash, 'count', 1, 'item:1', bytes)
    for index = 2, oldCount do redis.pcall('HDEL', history, 'item:' .. index) end
    return true`),
};
