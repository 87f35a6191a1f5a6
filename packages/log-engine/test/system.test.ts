import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { statfsSync } from 'node:fs';
import { totalmem } from 'node:os';
import { join } from 'node:path';
import koffi from 'koffi';
import { expect, onTestFinished, test } from 'vitest';
import { buildBatch, defaultMaxUnflushedBytes, systemDisk } from '../src/index.ts';
import { loadLibc, noLibc } from '../src/system/libc.ts';
import { createSystemDisk } from '../src/system/system-disk.ts';
import { bytesAt, newStore, sliceAt, temporaryFolder, TestClock, UNLIMITED } from './fixtures.ts';

const POSIX_FADV_RANDOM = 1;
const POSIX_FADV_DONTNEED = 4;
const EXT4_AND_XFS = [0xef53, 0x58465342];

async function writtenLog(disk = systemDisk) {
  const clock = new TestClock();
  const folder = temporaryFolder();
  const store = newStore(disk, { clock });
  onTestFinished(() => store.close());
  const log = await store.open(join(folder, 'log'), UNLIMITED);
  const batches = Array.from({ length: 512 }, (_, i) => buildBatch([{ value: Buffer.alloc(8000, i) }]));
  for (const batch of batches) log.appendAsLeader(batch, 0);
  await log.flush();
  return { clock, folder, log, batches };
}

test.runIf(process.platform === 'linux')(
  'bytes evicted from the page cache are cold, and read off the loop',
  async ({ skip }) => {
    const { clock, folder, log, batches } = await writtenLog();
    if (!EXT4_AND_XFS.includes(statfsSync(folder).type)) skip('needs TMPDIR on ext4 or XFS');
    clock.advance(20_000);
    const slice = await sliceAt(log, 0);
    const bytes = Buffer.alloc(slice.sizeBytes);
    expect([slice.cachedBytes(0, slice.sizeBytes), slice.tryReadInto(bytes, 0)]).toEqual([
      bytes.length,
      true,
    ]);

    const advise = koffi.load(null).func('int posix_fadvise(int, long, long, int)');
    // A probe that misses starts read-ahead, which would race with the next probe.
    advise(slice.fd, 0, 0, POSIX_FADV_RANDOM);
    advise(slice.fd, 0, 0, POSIX_FADV_DONTNEED);
    expect([slice.cachedBytes(0, slice.sizeBytes), slice.tryReadInto(bytes, 0)]).toEqual([0, false]);
    expect((await bytesAt(log, 100, 1)).equals(batches[100])).toBe(true);
    await slice.readInto(bytes.fill(0), 0);
    expect([bytes.equals(Buffer.concat(batches)), slice.cachedBytes(0, slice.sizeBytes)]).toEqual([
      true,
      bytes.length,
    ]);
    slice.release();
  },
);

test('reads of cached bytes let the event loop run after every MiB or two', async () => {
  const { folder, log } = await writtenLog();
  const file = systemDisk.open(join(folder, 'log', `${'0'.repeat(20)}.log`), 'existing');
  onTestFinished(() => file.close());
  const target = Buffer.alloc(2 ** 18);
  let readBytes = 0;
  const readBeforeImmediate = new Promise((resolve) => setImmediate(() => resolve(readBytes)));
  while (readBytes < log.sizeBytes) readBytes += await file.read(target, readBytes);
  expect(await readBeforeImmediate).toBeLessThan(2 * 2 ** 20);
});

test('without preadv2, only the recent tail counts as cached', async () => {
  const { clock, log } = await writtenLog(createSystemDisk(() => noLibc));
  const slice = await sliceAt(log, 500);
  const probe = () => [slice.cachedBytes(0, 100), slice.tryReadInto(Buffer.alloc(100), 0)];
  expect(probe()).toEqual([100, true]);
  clock.advance(20_000);
  expect(probe()).toEqual([0, false]);
  slice.release();
});

test.each(['flock', 'socket'])('a %s lock excludes another process, and ends with kill -9', async (kind) => {
  const folder = temporaryFolder();
  const disk = createSystemDisk(kind === 'flock' ? loadLibc : () => noLibc);
  const script = join(import.meta.dirname, 'hold-lock.ts');
  const holder = spawn(process.execPath, ['--import', 'tsx', script, folder, kind], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  onTestFinished(() => void holder.kill('SIGKILL'));
  expect(String(await once(holder.stdout, 'data'))).toBe('locked\n');
  expect(await disk.lockFolder(folder)).toBeUndefined();
  holder.kill('SIGKILL');
  await once(holder, 'exit');
  const lock = await disk.lockFolder(folder);
  expect(lock).toBeDefined();
  await lock?.release();
  expect(await disk.list(folder)).toEqual(['.lock']);
});

test('the default bound on unflushed bytes is at most a tenth of memory', () => {
  expect(defaultMaxUnflushedBytes()).toBeGreaterThanOrEqual(16 * 2 ** 20);
  expect(defaultMaxUnflushedBytes()).toBeLessThanOrEqual(totalmem() / 10);
});

test.runIf(process.platform === 'linux')(
  'a folder that cannot be made is refused, not retried for ever',
  async () => {
    await expect(systemDisk.mkdir('/proc/highwater/data')).rejects.toThrow('/proc/highwater');
  },
);
