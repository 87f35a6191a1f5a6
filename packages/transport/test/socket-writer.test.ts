import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { FileRegion } from '@highwater/protocol';
import { BufferRecycler } from '@highwater/runtime/core';
import fc from 'fast-check';
import { afterAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { loadSendfile, type Sendfile } from '../src/system/sendfile.ts';
import { SocketWriter } from '../src/system/socket-writer.ts';
import { systemNetwork } from '../src/system/system-network.ts';

const MIB = 1024 * 1024;
const content = randomBytes(24 * MIB);
const folder = mkdtempSync(join(tmpdir(), 'highwater-'));
writeFileSync(join(folder, 'file'), content);
const fd = openSync(join(folder, 'file'), 'r');

afterAll(() => {
  closeSync(fd);
  rmSync(folder, { recursive: true });
});

class Region implements FileRegion {
  readonly fd = fd;
  readonly filePosition: number;
  readonly sizeBytes: number;
  readonly bytes: Buffer;
  cached: boolean;
  truncated = false;
  releaseCount = 0;
  /** A read from the disk ends when this does. */
  disk = (): Promise<unknown> => nextTurn();

  constructor(filePosition: number, sizeBytes: number, cached = true) {
    this.filePosition = filePosition;
    this.sizeBytes = sizeBytes;
    this.bytes = content.subarray(filePosition, filePosition + sizeBytes);
    this.cached = cached;
  }

  isTruncated = () => this.truncated;
  cachedBytes = (_offset: number, sizeBytes: number) => (this.cached ? sizeBytes : 0);
  tryReadInto = (target: Buffer, offset: number) => this.cached && this.bytes.copy(target, 0, offset) > 0;
  release = () => void this.releaseCount++;

  async readInto(target: Buffer, offset: number) {
    await this.disk();
    this.bytes.copy(target, 0, offset);
  }
}

/** A writer on a loopback connection, closed on error as a link would close it. Nothing is read until `readAll`. */
async function open(sendfile: Sendfile | undefined) {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const peer = connect((server.address() as AddressInfo).port, '127.0.0.1');
  const [socket] = (await once(server, 'connection')) as [Socket];
  server.close();
  const errors: string[] = [];
  const close = (error?: Error) => {
    if (error) errors.push(error.message);
    socket.destroy();
    writer.close();
  };
  const writer = new SocketWriter(socket.on('error', close), new BufferRecycler(MIB), sendfile, close);
  onTestFinished(() => void peer.destroy());
  const send = (...parts: (Buffer | Region)[]) =>
    new Promise<boolean>((resolve) => writer.send(parts, resolve));
  const readAll = async () => Buffer.concat(await peer.toArray());
  return { peer, errors, send, close, readAll };
}

test.runIf(process.platform === 'linux')('sendfile is used on Linux', async () => {
  expect(await systemNetwork.usesSendfile()).toBe(true);
});

describe.each([
  ['with sendfile', loadSendfile()],
  ['copying', undefined],
])('SocketWriter, %s', (_name, sendfile) => {
  test('sends any mix of buffers and regions in order, and releases each region once', async () => {
    const size = fc.oneof(
      fc.nat(40),
      fc.integer({ min: 16_000, max: 17_000 }),
      fc.integer({ min: 0, max: 3 * MIB }),
    );
    const part = fc.tuple(fc.constantFrom('buffer', 'cached', 'cold'), fc.nat(MIB), size);
    const frames = fc.array(fc.array(part, { maxLength: 4 }), { maxLength: 5 });
    const property = fc.asyncProperty(frames, async (plans) => {
      const { send, close, readAll, errors } = await open(sendfile);
      const regions: Region[] = [];
      const expected: Buffer[] = [];
      const sends = plans.map((plan) => {
        const parts = plan.map(([kind, position, sizeBytes]) => {
          const region = new Region(position, sizeBytes, kind === 'cached');
          expected.push(region.bytes);
          if (kind === 'buffer') return region.bytes;
          regions.push(region);
          return region;
        });
        return send(...parts);
      });
      const reading = readAll();
      expect(await Promise.all(sends)).toEqual(plans.map(() => true));
      close();
      expect((await reading).equals(Buffer.concat(expected))).toBe(true);
      expect([errors, regions.map(({ releaseCount }) => releaseCount)]).toEqual([[], regions.map(() => 1)]);
    });
    await fc.assert(property, { seed: 1, numRuns: 60 });
  });

  test('gives up on a region that is truncated while the reader lags', async () => {
    const { peer, send, readAll, errors } = await open(sendfile);
    const [region, later] = [new Region(0, content.length), new Region(0, 10)];
    const sends = [send(region), send(later)];
    await once(peer, 'readable');
    region.truncated = true;
    const received = await readAll();
    expect(received.length).toBeLessThan(content.length);
    expect(received.equals(content.subarray(0, received.length))).toBe(true);
    expect(await Promise.all(sends)).toEqual([false, false]);
    expect([errors, region.releaseCount, later.releaseCount]).toEqual([
      [expect.stringContaining('truncated')],
      1,
      1,
    ]);
  });

  test.each(['truncated', 'unreadable'])(
    'sends nothing of a cold region that turns out %s',
    async (fault) => {
      const { send, readAll, errors } = await open(sendfile);
      const region = new Region(0, 100, false);
      region.disk = async () => {
        if (fault === 'unreadable') throw new Error(fault);
        region.truncated = true;
      };
      expect(await send(region)).toBe(false);
      expect([(await readAll()).length, errors, region.releaseCount]).toEqual([
        0,
        [expect.stringContaining(fault)],
        1,
      ]);
    },
  );

  test('keeps a region until its disk read has ended, though closed meanwhile', async () => {
    const { send, close } = await open(sendfile);
    const region = new Region(0, MIB, false);
    let endRead: (() => void) | undefined;
    region.disk = () => new Promise<void>((resolve) => (endRead = resolve));
    const sending = send(region);
    await vi.waitUntil(() => endRead);
    close();
    await nextTurn();
    expect(region.releaseCount).toBe(0);
    endRead?.();
    expect([await sending, region.releaseCount]).toEqual([false, 1]);
  });

  test('releases everything when the reader goes midway, and whatever is sent after that', async () => {
    const { peer, send } = await open(sendfile);
    const [region, later] = [new Region(0, content.length), new Region(0, MIB)];
    const sending = send(region);
    await once(peer, 'readable');
    peer.resetAndDestroy();
    expect([await sending, await send(later)]).toEqual([false, false]);
    expect([region.releaseCount, later.releaseCount]).toEqual([1, 1]);
  });
});
