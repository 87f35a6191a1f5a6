import type { RedisConnection } from '@highwater/runtime/redis';

/** What Redis needs so that it neither forgets an acknowledged write in a crash nor drops a key on purpose. */
const REQUIRED_SETTINGS = {
  appendonly: 'yes',
  appendfsync: 'always',
  'no-appendfsync-on-rewrite': 'no',
  'maxmemory-policy': 'noeviction',
};

export interface Fitness {
  readonly isLoading: boolean;
  readonly isReplica: boolean;
  readonly hasRunId: boolean;
  /** `standalone`, `cluster` or `sentinel`. */
  readonly mode: string;
  /** Lines for redis.conf, each with the value found instead. */
  readonly wrongSettings: readonly string[];
  /** Lines for redis.conf that could not be checked. */
  readonly hiddenSettings: readonly string[];
}

/** Asks INFO for what it shows, since that works where CONFIG is disabled, and CONFIG for the rest. */
export async function examine(connection: RedisConnection): Promise<Fitness> {
  const info = parseInfo(String(await connection.call('INFO')));
  const isAppendOnly = info.get('aof_enabled');
  const shown: Partial<Record<string, string>> = {
    appendonly: isAppendOnly && (isAppendOnly === '1' ? 'yes' : 'no'),
    'maxmemory-policy': info.get('maxmemory_policy'),
  };
  const wrongSettings: string[] = [];
  const hiddenSettings: string[] = [];
  for (const [name, required] of Object.entries(REQUIRED_SETTINGS)) {
    const found = shown[name] ?? (await connection.setting(name));
    if (found === undefined) hiddenSettings.push(`"${name} ${required}"`);
    else if (found !== required) wrongSettings.push(`"${name} ${required}" (now ${found})`);
  }
  return {
    isLoading: info.get('loading') === '1',
    isReplica: info.get('role') === 'slave',
    hasRunId: Boolean(info.get('run_id')),
    mode: info.get('redis_mode') ?? info.get('server_mode') ?? 'standalone',
    wrongSettings,
    hiddenSettings,
  };
}

function parseInfo(text: string): Map<string, string> {
  return new Map([...text.matchAll(/^(\w+):(.*)$/gm)].map(([, name = '', value = '']) => [name, value]));
}
