import { randomBytes, randomInt } from 'node:crypto';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

/** Each of vitest's workers has ports of its own, so none takes another's while that server is down. */
const PORTS_PER_WORKER = 5_000;
const lowestPort = 12_000 + PORTS_PER_WORKER * (Number(process.env.VITEST_POOL_ID ?? 0) % 4);
const handedOut = new Set<number>();

function canListen(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer();
    server.once('error', () => resolve(false));
    server.listen(port, '127.0.0.1', () => server.close(() => resolve(true)));
  });
}

/**
 * The first of `count` consecutive free loopback ports. They lie below the range that the kernel gives to
 * outgoing connections, so none is taken that way while its server starts or restarts.
 */
export async function freePort(count = 1): Promise<number> {
  for (let attempt = 0; attempt < 100; attempt++) {
    const first = lowestPort + randomInt(PORTS_PER_WORKER - count);
    const ports = Array.from({ length: count }, (_, index) => first + index);
    if (ports.some((port) => handedOut.has(port))) continue;
    for (const port of ports) handedOut.add(port);
    if ((await Promise.all(ports.map(canListen))).every(Boolean)) return first;
  }
  throw new Error(`Found no ${count} consecutive free ports on 127.0.0.1`);
}

/** Lets `freePort` hand out earlier ports again, once nothing will return to them. */
export function releasePorts(): void {
  handedOut.clear();
}

/** Calls `attempt` until it stops throwing and returns anything but `false`. Gives up with its last error. */
export async function eventually<T>(
  attempt: () => T | Promise<T>,
  { timeoutMs = 20_000, intervalMs = 25 } = {},
): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  while (true) {
    try {
      const result = await attempt();
      if (result === false) throw new Error(`Still false after ${timeoutMs} ms: ${attempt.toString()}`);
      return result;
    } catch (error) {
      if (performance.now() >= deadline) throw error;
    }
    await sleep(intervalMs);
  }
}

/** A name for a topic or group that no other test on a shared server uses. */
export function uniqueName(prefix = 'test'): string {
  return `${prefix}-${randomBytes(6).toString('hex')}`;
}
