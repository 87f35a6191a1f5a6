/** A server with little memory, on real sockets: waiting for room must lose, mix up and leak nothing. */
import { createHash, randomBytes } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { defineApi, wire } from '@highwater/protocol';
import { systemClock } from '@highwater/runtime/core';
import { ClientConnection, handler, RequestMemory, RequestServer, SystemNetwork } from '@highwater/transport';
import { expect, onTestFinished, test, vi } from 'vitest';
import { discard } from '../src/system/discard.ts';

const MIB = 1024 * 1024;
const shape = {
  minVersion: 0,
  maxVersion: 0,
  request: { bytes: wire.bytes },
  response: { digest: wire.string },
};
const Keeping = defineApi({ key: 100, name: 'Keeping', ...shape });
const Serial = defineApi({ key: 101, name: 'Serial', ...shape });
const digestOf = (bytes: Buffer) => createHash('sha1').update(bytes).digest('hex');

const handlers = [
  handler(
    Keeping,
    async (request, context) => {
      const [kept, release] = [context.keepBytes(), context.holdLaterRequests()];
      const bytes = kept.tryKeep(request.bytes)!;
      await nextTurn();
      const digest = digestOf(bytes);
      kept.release();
      release();
      return { digest };
    },
    { pipelined: true },
  ),
  handler(Serial, ({ bytes }) => ({ digest: digestOf(bytes) })),
];

test.each([
  ['onread', true],
  ['data events', false],
])('by %s, more senders than there is room for are all served', async (_, zeroCopy) => {
  const system = { network: new SystemNetwork({ zeroCopy }), clock: systemClock };
  // Its time stands still, so that nobody is too slow on a busy machine.
  const memory = new RequestMemory(32 * MIB, { ...systemClock, monotonicMs: () => 0 });
  const faults: unknown[] = [];
  const server = await RequestServer.bind({
    ...system,
    memory,
    address: { host: '127.0.0.1', port: 0 },
    ...{ maxRequestBytes: 100 * MIB, maxConnections: 100, maxIdleMs: 600_000 },
    onHandlerError: (error) => faults.push(error),
    onDisconnect: (_peer, error) => error && faults.push(error),
  });
  onTestFinished(() => server.close());
  server.serve(handlers);

  const noise = randomBytes(6 * MIB);
  const sizes = [10, 70_000, 1.5 * MIB, 1, 40_000, 5 * MIB, 300_000, 64 * 1024 - 20, 1.1 * 1e6];
  let mostWaiting = 0;
  const send = async (sender: number) => {
    const connection = await ClientConnection.open({
      ...system,
      address: server.address,
      clientId: 'test',
      connectTimeoutMs: 50_000,
    });
    const answers = sizes.map(async (_, index) => {
      const bytes = noise
        .subarray(sender * 100 + index)
        .subarray(0, Math.floor(sizes[(index + sender) % sizes.length]));
      const { digest } = await connection.request(
        index % 4 === 3 ? Serial : Keeping,
        { bytes },
        { timeoutMs: 50_000 },
      );
      mostWaiting = Math.max(mostWaiting, memory.waitingCount);
      expect(digest).toBe(digestOf(bytes));
    });
    await Promise.all(answers);
    connection.close();
  };
  await Promise.all(Array.from({ length: 10 }, (_, sender) => send(sender)));
  expect(faults).toEqual([]);
  expect(mostWaiting).toBeGreaterThan(0);
  await vi.waitFor(() => expect(memory.usedBytes).toBe(0), 20_000);
});

test('a discarded buffer is freed at once', () => {
  const buffer = Buffer.allocUnsafeSlow(64 * MIB).fill(1);
  const before = process.memoryUsage.rss();
  discard(buffer);
  expect(buffer).toHaveLength(0);
  expect(before - process.memoryUsage.rss()).toBeGreaterThan(32 * MIB);
});
