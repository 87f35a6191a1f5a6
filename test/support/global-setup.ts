/** Serves the things that shared.ts asks for, and disposes of them when the run ends. */
import { once } from 'node:events';
import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import type { TestProject } from 'vitest/node';
import { startKafka } from './kafka.ts';
import { cacheDir, repoRoot } from './paths.ts';
import { run } from './run.ts';
import { type SharedResource, sharedUrlVariable } from './shared.ts';

export default async function setup(project: TestProject): Promise<() => Promise<void>> {
  const cleanups: (() => Promise<void>)[] = [];
  const makers: Record<SharedResource, () => Promise<string>> = {
    async kafka() {
      const cluster = await startKafka({ settings: { 'offsets.topic.num.partitions': 3 } });
      cleanups.push(() => cluster.destroy());
      return cluster.bootstrap;
    },
    async cli() {
      // Inside the checkout, so that the bundle finds node_modules.
      await mkdir(cacheDir, { recursive: true });
      const outDir = await mkdtemp(join(cacheDir, 'bundle-'));
      cleanups.push(() => rm(outDir, { recursive: true, force: true }));
      const args = ['--import', 'tsx', 'scripts/bundle.ts', '--out-dir', outDir];
      await run(process.execPath, args, { cwd: repoRoot, check: true });
      return join(outDir, 'cli.js');
    },
  };

  const made = new Map<SharedResource, Promise<string>>();
  project.onTestsRerun(() => {
    made.delete('cli');
  });
  const server = createServer((request, response) => {
    const resource = request.url?.slice(1) as SharedResource;
    if (!Object.hasOwn(makers, resource)) {
      response.writeHead(404).end();
      return;
    }
    const result = made.get(resource) ?? makers[resource]();
    made.set(resource, result);
    response.setHeader('connection', 'close');
    result.then(
      (value) => response.end(value),
      (error: unknown) => response.writeHead(500).end(String(error)),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  process.env[sharedUrlVariable] = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

  return async () => {
    server.close();
    server.closeAllConnections();
    await Promise.allSettled(made.values());
    await Promise.all(cleanups.map((cleanup) => cleanup()));
  };
}
