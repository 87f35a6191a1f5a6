import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Clock } from '@highwater/runtime/core';
import { onTestFinished } from 'vitest';
import { buildBatch, LogStore } from '../src/index.ts';
import type { Disk, Log, LogConfig, LogStoreOptions } from '../src/index.ts';
import { segmentFilePath, type SegmentFileKind } from '../src/disk/file-names.ts';
import { MemoryDisk, type DiskOperation } from '../testing/index.ts';

export const FOLDER = '/data/orders-0';
export const CHECKPOINT = `${FOLDER}/checkpoint`;
export const fileOf = (baseOffset: number, kind: SegmentFileKind = 'log', folder = FOLDER) =>
  segmentFilePath(folder, baseOffset, kind);

export const UNLIMITED: LogConfig = {
  segmentBytes: 2 ** 30,
  segmentMs: Infinity,
  indexIntervalBytes: 150,
  retentionMs: Infinity,
  retentionBytes: Infinity,
  flushMessages: Infinity,
  flushMs: Infinity,
};

export class TestClock implements Clock {
  #nowMs = 1_000_000;
  readonly timers = new Set<{ atMs: number; callback: () => void }>();
  nowMs = () => this.#nowMs;
  monotonicMs = () => this.#nowMs;

  schedule(delayMs: number, callback: () => void) {
    const timer = { atMs: this.#nowMs + delayMs, callback };
    this.timers.add(timer);
    return { cancel: () => this.timers.delete(timer) };
  }

  advance(ms: number) {
    this.#nowMs += ms;
    for (const timer of [...this.timers]) {
      if (timer.atMs <= this.#nowMs && this.timers.delete(timer)) timer.callback();
    }
  }
}

export function seededRandom(seed: number) {
  let state = seed;
  return () => {
    state = (state + 0x9e3779b9) | 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return ((mixed ^ (mixed >>> 16)) >>> 0) / 2 ** 32;
  };
}

/** Lets every microtask run, and with them all that a `MemoryDisk` is not holding back. */
export const settle = () => new Promise((resolve) => setImmediate(resolve));

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'highwater-log-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function newStore(disk: Disk, options: Partial<LogStoreOptions> = {}) {
  const defaults = { maxOpenFiles: 100, maxUnflushedBytes: 2 ** 30, onLogFailure: () => {} };
  return new LogStore({ disk, clock: new TestClock(), ...defaults, ...options });
}

/** One log on a disk whose calls a test can hold back. `open` starts a new process. */
export class Rig {
  readonly clock = new TestClock();
  readonly failures: Error[] = [];
  readonly held: (() => void)[] = [];
  holds: (operation: DiskOperation, path: string) => boolean = () => false;
  readonly disk = new MemoryDisk({
    schedule: (run, operation, path) =>
      this.holds(operation, path) ? this.held.push(run) : queueMicrotask(run),
  });
  readonly config: LogConfig;
  readonly #options: Partial<LogStoreOptions>;
  store!: LogStore;

  constructor(config: Partial<LogConfig> = {}, options: Partial<LogStoreOptions> = {}) {
    this.config = { ...UNLIMITED, ...config };
    this.#options = options;
  }

  open() {
    this.disk.kill();
    this.clock.timers.clear();
    const onLogFailure = (_: Log, error: Error) => this.failures.push(error);
    this.store = newStore(this.disk.forProcess(), { clock: this.clock, onLogFailure, ...this.#options });
    return this.store.open(FOLDER, this.config);
  }

  async restart() {
    await this.store.close();
    return this.open();
  }

  /** Lets the held calls, and all later ones, go ahead. */
  async release() {
    this.holds = () => false;
    for (const run of this.held.splice(0)) run();
    await settle();
  }

  async cutFile(path: string, sizeBytes: number) {
    const file = this.disk.open(path, 'existing');
    await file.truncate(sizeBytes);
    await file.sync();
    await file.close();
  }
}

/** The size of `batchOf()`. */
export const BATCH_BYTES = 100;

export function batchOf(options: Parameters<typeof buildBatch>[1] = {}, timestamps = [1_000_000]) {
  return buildBatch(
    timestamps.map((timestampMs) => ({ timestampMs, value: Buffer.alloc(32, 'v') })),
    options,
  );
}

/** Appends batches of one record, and returns them as stamped. */
export function fill(log: Log, count: number, leaderEpoch = 0) {
  return Array.from({ length: count }, () => {
    const batch = batchOf({}, [1_000_000 + log.logEndOffset]);
    log.appendAsLeader(batch, leaderEpoch);
    return batch;
  });
}

export async function allBatches(log: Log, fromOffset = log.logStartOffset) {
  const batches = [];
  for await (const batch of log.readBatches(fromOffset)) batches.push(batch);
  return batches;
}

export async function sliceAt(log: Log, offset: number, maxBytes = Infinity) {
  const slice = await log.read({ offset, maxOffset: Infinity, maxBytes, minOneBatch: true });
  if (!slice) throw new Error(`Nothing to read at offset ${offset}`);
  return slice;
}

export async function bytesAt(log: Log, offset: number, maxBytes = Infinity) {
  const slice = await sliceAt(log, offset, maxBytes);
  const bytes = Buffer.alloc(slice.sizeBytes);
  await slice.readInto(bytes, 0);
  slice.release();
  return bytes;
}
