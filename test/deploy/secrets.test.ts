import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { repoRoot, run, tempDir } from '../support/index.ts';

const SECRETS = ['cluster/secret', 'metrics/password', 'redis-controller/password', 'redis-gateway/password'];
const REDIS_USERS = 'redis-users/users.acl';

function emptyVolumes(): string {
  const root = tempDir('secrets');
  for (const name of [...SECRETS, REDIS_USERS, 'prometheus/web.yml', 'grafana/password'])
    mkdirSync(join(root, name, '..'));
  return root;
}

async function generate(root: string): Promise<string[]> {
  const args = ['--import', 'tsx', 'deploy/secrets/generate.ts', root];
  await run(process.execPath, args, {
    cwd: repoRoot,
    check: true,
    env: { HIGHWATER_ADMIN_PASSWORD: undefined },
  });
  return SECRETS.map((name) => readFileSync(join(root, name), 'utf8').trim());
}

test('runs at the same time agree on secrets that differ, and that only their owner reads', async () => {
  const root = emptyVolumes();
  const [first, second] = await Promise.all([generate(root), generate(root)]);
  expect(second).toEqual(first);
  expect(new Set(first).size).toBe(SECRETS.length);
  for (const secret of first) expect(secret).toMatch(/^[0-9a-f]{64}$/);
  for (const name of SECRETS) {
    expect(statSync(join(root, name)).mode & 0o777).toBe(0o400);
    expect(readdirSync(join(root, name, '..'))).toHaveLength(1);
  }
});

test('only a missing secret is made again, and Redis gets just its hash', async () => {
  const root = emptyVolumes();
  const before = await generate(root);
  rmSync(join(root, SECRETS[3]));
  const after = await generate(root);
  expect(after.slice(0, 3)).toEqual(before.slice(0, 3));
  expect(after[3]).not.toBe(before[3]);

  const users = readFileSync(join(root, REDIS_USERS), 'utf8');
  expect(users).toContain(`user gateway on #${createHash('sha256').update(after[3]).digest('hex')} `);
  for (const secret of after) expect(users).not.toContain(secret);
});
