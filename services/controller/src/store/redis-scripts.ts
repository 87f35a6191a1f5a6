/**
 * The store's Lua scripts. Each gets two keys: the lease, a string that expires, and the history, a hash whose
 * fields docs/storage-format.md lists.
 *
 * Redis does not undo a script that fails, so each script changes the history through a single command. Terms
 * and versions stay decimal strings, because Lua prints a number with only 14 digits.
 *
 * A promoted replica must be told from a restarted primary, though both have the history and a new run id. So the
 * field `server` holds the primary's run id in memory and on replicas, and is empty in the primary's own
 * append-only file. A server that finds another run id there got its data from a replication link or an RDB file.
 * While the field is empty, a promotion still shows in the second replication id, which lasts until a restart.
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
    local runId = string.match(redis.call('INFO', 'server'), 'run_id:(%w+)')
    local function isCopy()
      local server = field('server', '')
      if server ~= '' then return server ~= runId end
      return field('term') and string.match(redis.call('INFO', 'replication'), 'master_replid2:0*[1-9a-f]') ~= nil
    end
    local function stamp()
      redis.set_repl(redis.REPL_AOF)
      redis.call('HSET', history, 'server', '')
      redis.set_repl(redis.REPL_REPLICA)
      redis.call('HSET', history, 'server', runId)
      redis.set_repl(redis.REPL_ALL)
    end
    local function isStampable() return field('term') and not isCopy() end
    local function mayWrite(term, version, hash)
      return holdsLease() and field('term') == term and field('version', '0') == version and field('hash', '') == hash
        and not isCopy()
    end
    local format = field('format', '${STORED_FORMAT}')
    if format ~= '${STORED_FORMAT}' then return {'${OTHER_FORMAT}', format} end
    ${body}`;
}

export const SCRIPTS = {
  // Redis expires a key at a time of day, so a clock that is set back would lengthen the lease by as much.
  acquire: script(`
    local durationMs = ARGV[2]
    local current, leftMs = redis.call('GET', lease) or holder, redis.call('PTTL', lease)
    if current == holder or leftMs < 0 or leftMs > tonumber(durationMs) then
      redis.call('SET', lease, current, 'PX', durationMs)
    end
    if field('server') ~= runId and isStampable() then stamp() end
    return current`),

  // It stamps each time, because Redis rewrites its append-only file from memory.
  renew: script(`
    local durationMs = ARGV[2]
    if not holdsLease() then return false end
    redis.call('PEXPIRE', lease, durationMs)
    if isStampable() then stamp() end
    return true`),

  origin: script(`
    return isCopy() and 'copy' or 'original'`),

  adopt: script(`
    if not holdsLease() then return false end
    stamp()
    return true`),

  release: script(`
    return holdsLease() and redis.call('DEL', lease)`),

  beginTerm: script(`
    local minTerm = ARGV[2]
    if not holdsLease() or isCopy() then return false end
    local term = string.format('%.0f', math.max(field('term', '0') + 1, tonumber(minTerm)))
    redis.call('HSET', history, 'format', format, 'term', term)
    stamp()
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
