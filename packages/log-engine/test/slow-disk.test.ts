import { expect, test } from 'vitest';
import { callsOfDisk, callsOfFile } from '../src/disk/forward.ts';
import { buildBatch, type Disk, type Log } from '../src/index.ts';
import { MemoryDisk } from '../testing/index.ts';
import { batchOf, newStore, TestClock, UNLIMITED } from './fixtures.ts';

const MIB = 2 ** 20;
const STEP_MS = 10;
const MAX_UNFLUSHED_BYTES = 1024 * MIB;

/** A store whose disk syncs segments at `bytesPerSecond`, shared among them. It keeps none of their bytes. */
class SlowRig {
  bytesPerSecond: number;
  readonly clock = new TestClock();
  readonly store;
  readonly #syncs = new Set<{ leftBytes: number; end: () => void }>();

  constructor(bytesPerSecond: number) {
    this.bytesPerSecond = bytesPerSecond;
    const memory = new MemoryDisk();
    const open: Disk['open'] = (path, mode) => {
      const file = memory.open(path, mode);
      if (!path.endsWith('.log')) return file;
      let dirtyBytes = 0;
      const sync = () =>
        new Promise<void>((end) => {
          this.#syncs.add({ leftBytes: dirtyBytes, end });
          dirtyBytes = 0;
        });
      return { ...callsOfFile(file), write: (bytes) => void (dirtyBytes += bytes.length), sync };
    };
    this.store = newStore(
      { ...callsOfDisk(memory), open },
      { clock: this.clock, maxUnflushedBytes: MAX_UNFLUSHED_BYTES },
    );
  }

  /** One producer offers 400 MiB a second, and another a small batch whenever its last one is stored. */
  async run(heavy: Log, light: Log, durationMs: number) {
    const large = buildBatch([{ value: Buffer.alloc(MIB) }]);
    const waiting = new Map<Log, number>();
    const result = { longestWaitMs: 0, bytesPerSecond: 0, mostUnflushedBytes: 0 };
    const offer = (log: Log, batch: Buffer) => {
      const append = () => {
        log.appendAsLeader(batch, 0);
        result.bytesPerSecond += (1000 * batch.length) / durationMs;
      };
      if (waiting.has(log)) return;
      if (this.store.isWritable) return append();
      waiting.set(log, this.clock.nowMs());
      void this.store.whenWritable().then(() => waiting.delete(log) && append());
    };
    for (let ms = 0; ms < durationMs; ms += STEP_MS) {
      for (let count = 0; count < 4; count++) offer(heavy, large);
      offer(light, batchOf());
      const shareBytes = (this.bytesPerSecond * STEP_MS) / 1000 / this.#syncs.size;
      this.clock.advance(STEP_MS);
      const waitMs = this.clock.nowMs() - (waiting.get(light) ?? Infinity);
      result.longestWaitMs = Math.max(result.longestWaitMs, waitMs);
      result.mostUnflushedBytes = Math.max(result.mostUnflushedBytes, this.store.unflushedBytes);
      for (const sync of this.#syncs) {
        if ((sync.leftBytes -= shareBytes) <= 0 && this.#syncs.delete(sync)) sync.end();
      }
      await new Promise((resolve) => process.nextTick(resolve));
    }
    return result;
  }

  async open() {
    const config = { ...UNLIMITED, indexIntervalBytes: 2 ** 30 };
    return [
      await this.store.open('/data/heavy', config),
      await this.store.open('/data/light', config),
    ] as const;
  }
}

test.each([5, 50])(
  'a saturated disk of %i MiB a second keeps another producer waiting for under half a second, and stays busy',
  async (mibPerSecond) => {
    const rig = new SlowRig(mibPerSecond * MIB);
    const logs = await rig.open();
    expect((await rig.run(...logs, 20_000)).longestWaitMs).toBeLessThan(500);
    const settled = await rig.run(...logs, 20_000);
    expect(settled.longestWaitMs).toBeLessThan(500);
    expect(settled.bytesPerSecond / rig.bytesPerSecond).toBeGreaterThan(0.9);
    expect(settled.mostUnflushedBytes / rig.bytesPerSecond).toBeLessThan(1.5);
  },
);

test('a disk that turns slow under a large backlog keeps nobody waiting for it, and gets its bound back', async () => {
  const rig = new SlowRig(350 * MIB);
  const logs = await rig.open();
  expect((await rig.run(...logs, 5_000)).mostUnflushedBytes).toBeGreaterThan(100 * MIB);
  rig.bytesPerSecond = 20 * MIB;
  expect((await rig.run(...logs, 20_000)).longestWaitMs).toBeLessThan(500);
  expect(rig.store.unflushedBytes).toBeLessThan(20 * MIB);
  rig.bytesPerSecond = 1000 * MIB;
  await rig.run(...logs, 2_000);
  expect(await rig.run(...logs, 2_000)).toMatchObject({ longestWaitMs: 0 });
});
