import type { Clock, Semaphore } from '@highwater/runtime/core';
import { Cleaning } from '../compaction/cleaning.ts';
import { isOverdue, planCleaning } from '../compaction/plan.ts';
import type { Disk } from '../disk/disk.ts';
import { LogFailedError, NewerFormatError } from '../errors.ts';
import type { IndexCache } from '../store/index-cache.ts';
import type { OpenFiles } from '../store/open-files.ts';
import type { WriteBack } from '../store/write-back.ts';
import { LogAppender } from './appender.ts';
import { Keeper } from './keeper.ts';
import type { LogState } from './log-state.ts';
import type * as api from './log.ts';
import { LogReader } from './reader.ts';
import { recover, type Recovered } from './recovery.ts';
import { countObsoleteSegments, trimOldestSegment } from './retention.ts';
import { planReset, planTruncation } from './truncation.ts';

/** What a store shares among its logs, and how they report back. */
export interface LogEnvironment {
  readonly disk: Disk;
  readonly clock: Clock;
  readonly files: OpenFiles;
  readonly indexCache: IndexCache;
  readonly writeBack: WriteBack;
  readonly syncs: Semaphore;
  readonly maxSegmentBytes: number;
  readonly producerIdExpirationMs: number;
  readonly onSynced: (durationMs: number) => void;
  onChanged(log: DiskLog): void;
  onFailed(log: DiskLog, error: LogFailedError): void;
  onClosed(log: DiskLog): void;
  delete(log: DiskLog, shutDown: () => Promise<void>): Promise<void>;
}

export class DiskLog implements api.Log {
  readonly path: string;
  readonly recovery: api.RecoveryReport;
  onFlushed: (() => void) | undefined;
  onDamaged: ((offset: number) => void) | undefined;
  readonly #environment: LogEnvironment;
  readonly #state: LogState;
  readonly #keeper: Keeper;
  readonly #appender: LogAppender;
  readonly #reader: LogReader;
  #config: api.LogConfig;
  #compacting: Promise<unknown> | undefined;
  #closing: Promise<void> | undefined;
  #deleting: Promise<void> | undefined;

  private constructor(environment: LogEnvironment, recovered: Recovered, config: api.LogConfig) {
    this.path = recovered.state.context.folder;
    this.recovery = recovered.report;
    this.#environment = environment;
    this.#state = recovered.state;
    this.#state.onDamaged = (offset) => this.onDamaged?.(offset);
    this.#config = config;
    this.#keeper = new Keeper(recovered, {
      syncs: environment.syncs,
      writeBack: environment.writeBack,
      config: () => this.#config,
      onChanged: () => environment.onChanged(this),
      onFailed: (error) => environment.onFailed(this, error),
      onDurableEndMoved: () => this.onFlushed?.(),
      onSynced: environment.onSynced,
    });
    this.#appender = new LogAppender(
      this.#state,
      this.#keeper,
      () => this.#config,
      environment.maxSegmentBytes,
    );
    this.#reader = new LogReader(this.#state, () => {
      this.#keeper.assertUsable();
      return this.#keeper.rewinding;
    });
  }

  static async open(
    environment: LogEnvironment,
    folder: string,
    config: api.LogConfig,
    parentReady: Promise<void>,
  ): Promise<DiskLog> {
    const { disk, clock, files, indexCache, syncs } = environment;
    const { indexIntervalBytes } = config;
    let log: DiskLog | undefined;
    try {
      await parentReady;
      const recovered = await recover({ folder, disk, clock, files, indexCache, indexIntervalBytes }, syncs);
      log = new DiskLog(environment, recovered, config);
      if (recovered.unsynced.length > 0) await log.#keeper.finishRecovery(recovered.unsynced);
      return log;
    } catch (error) {
      if (log) await log.#keeper.close(false);
      throw error instanceof NewerFormatError || error instanceof LogFailedError
        ? error
        : new LogFailedError(folder, error);
    }
  }

  get failure(): LogFailedError | undefined {
    return this.#keeper.failure;
  }

  get logStartOffset(): number {
    return this.#state.logStartOffset;
  }

  get firstStoredOffset(): number {
    const { segments, logStartOffset } = this.#state;
    const first = segments.find(({ facts }) => facts.sizeBytes > 0 && facts.nextOffset > logStartOffset);
    return Math.max(logStartOffset, first?.baseOffset ?? logStartOffset);
  }

  get logEndOffset(): number {
    return this.#state.logEndOffset;
  }

  get highWatermark(): number {
    return this.#state.highWatermark;
  }

  get flushedOffset(): number {
    return this.#keeper.flusher.flushedOffset;
  }

  get durableEndOffset(): number {
    return this.#keeper.flusher.durableEndOffset;
  }

  get sizeBytes(): number {
    return this.#state.sizeBytes;
  }

  get segmentCount(): number {
    return this.#state.segments.length;
  }

  get latestEpoch(): number | undefined {
    return this.#state.epochs.latestEpoch;
  }

  get lastBatchEpoch(): number | undefined {
    return this.#state.lastBatchEpoch;
  }

  get cleanedOffset(): number {
    return this.#state.cleaning.cleanedOffset;
  }

  get tombstoneHorizon(): number {
    return this.#state.cleaning.tombstoneHorizon;
  }

  reconfigure(config: api.LogConfig): void {
    this.#keeper.assertUsable();
    this.#config = config;
    this.#state.context.indexIntervalBytes = config.indexIntervalBytes;
    this.#keeper.flusher.onReconfigured();
  }

  setHighWatermark(offset: number): void {
    assertOffset(offset);
    const clamped = Math.min(Math.max(offset, this.logStartOffset), this.logEndOffset);
    if (clamped === this.highWatermark) return;
    this.#state.highWatermark = clamped;
    this.#keeper.markChanged();
  }

  setTombstoneHorizon(offset: number): void {
    assertOffset(offset);
    if (offset === this.tombstoneHorizon) return;
    this.#state.cleaning.tombstoneHorizon = offset;
    this.#keeper.markChanged();
  }

  isNewProducer(producerId: number): boolean {
    return this.#state.producers.isNew(producerId);
  }

  appendAsLeader(batch: Buffer, leaderEpoch: number): api.LeaderAppendResult {
    return this.#appender.appendAsLeader(batch, leaderEpoch);
  }

  appendAsFollower(fetched: Buffer, maxLeaderEpoch: number): api.FollowerAppendResult {
    return this.#appender.appendAsFollower(fetched, maxLeaderEpoch);
  }

  async flush(): Promise<void> {
    this.#keeper.assertUsable();
    await this.#keeper.flusher.flush();
  }

  read(request: api.ReadRequest): Promise<api.LogSlice | undefined> {
    return this.#reader.read(request);
  }

  readBatches(fromOffset: number): AsyncIterable<Buffer> {
    return this.#reader.readBatches(fromOffset);
  }

  offsetForTimestamp(timestampMs: number, fromOffset?: number): Promise<api.TimestampedOffset | undefined> {
    return this.#reader.offsetForTimestamp(timestampMs, fromOffset);
  }

  offsetOfMaxTimestamp(): Promise<api.TimestampedOffset | undefined> {
    return this.#reader.offsetOfMaxTimestamp();
  }

  verify(fromOffset: number, maxBytes: number): Promise<api.VerifyResult> {
    return this.#reader.verify(fromOffset, maxBytes);
  }

  assignEpoch(leaderEpoch: number): void {
    this.#appender.assertMayLead(leaderEpoch);
    this.#state.epochs.assign(leaderEpoch, this.logEndOffset);
    this.setTombstoneHorizon(Math.min(this.tombstoneHorizon, this.logEndOffset));
    this.#keeper.markChanged();
  }

  endOffsetForEpoch(leaderEpoch: number): api.EpochEnd | undefined {
    return this.#state.epochs.endOf(leaderEpoch, this.logEndOffset);
  }

  epochOfOffset(offset: number): number | undefined {
    return offset > this.logEndOffset ? undefined : this.#state.epochs.epochOf(offset);
  }

  truncateTo(offset: number): Promise<void> {
    return this.#truncate(offset);
  }

  async truncateExactlyTo(offset: number): Promise<number | undefined> {
    let damagedOffset: number | undefined;
    await this.#truncate(offset, (endOffset) => (damagedOffset = endOffset));
    return damagedOffset;
  }

  async #truncate(offset: number, onShort?: (endOffset: number) => void): Promise<void> {
    assertOffset(offset);
    this.#keeper.assertUsable();
    const state = this.#state;
    if (offset < state.logEndOffset || this.#keeper.rewinding) {
      await this.#keeper.rewind(() => planTruncation(state, offset, onShort));
    } else if (state.epochs.truncateFromEnd(state.logEndOffset)) {
      this.#keeper.markChanged();
      await this.#keeper.checkpoint();
    }
  }

  async resetTo(offset: number): Promise<void> {
    assertOffset(offset);
    this.#keeper.assertUsable();
    await this.#keeper.rewind(() => planReset(this.#state, offset));
  }

  async advanceLogStartOffset(offset: number): Promise<void> {
    assertOffset(offset);
    this.#keeper.assertUsable();
    if (offset > this.highWatermark) {
      throw new RangeError(
        `The log start cannot move to ${offset}, above the high watermark ${this.highWatermark}`,
      );
    }
    await this.#keeper.commit(() => {
      if (offset <= this.logStartOffset) return undefined;
      this.#state.advanceStart(Math.min(offset, this.highWatermark));
      return [];
    });
  }

  async applyRetention(): Promise<void> {
    this.#keeper.assertUsable();
    const state = this.#state;
    await this.#keeper.commit(() => {
      const nowMs = this.#environment.clock.nowMs();
      if (state.producers.expire(nowMs - this.#environment.producerIdExpirationMs))
        this.#keeper.markChanged();
      const count = countObsoleteSegments(state, this.#config, nowMs);
      if (count === 0) return undefined;
      if (count === state.segments.length) this.#keeper.roll();
      const dropped = state.segments.splice(0, count);
      state.advanceStart(state.segments[0]?.baseOffset ?? state.logEndOffset);
      return dropped;
    });
  }

  async compact(options: api.CompactionOptions): Promise<api.CompactionResult> {
    const state = this.#state;
    const keeper = this.#keeper;
    const { clock, syncs } = this.#environment;
    const { compaction } = this.#config;
    keeper.assertUsable();
    if (this.#compacting) throw new Error(`Two compactions ran at once in ${this.path}`);
    if (!compaction || keeper.rewinding) return { kind: 'idle' };
    if (isOverdue(state.active.facts, compaction, clock.nowMs())) keeper.roll();
    const plan = planCleaning(state, compaction, clock.nowMs());
    if (!plan) return { kind: 'idle' };
    return this.#whileCompacting(
      new Cleaning({ state, keeper, syncs, config: () => this.#config }, plan, options).run(),
    );
  }

  async trim(options: api.CompactionOptions, roomBytes: number): Promise<api.CompactionResult> {
    const keeper = this.#keeper;
    keeper.assertUsable();
    if (this.#compacting) throw new Error(`Two compactions ran at once in ${this.path}`);
    if (keeper.rewinding) return { kind: 'idle' };
    const log = { state: this.#state, keeper, syncs: this.#environment.syncs, config: () => this.#config };
    return this.#whileCompacting(trimOldestSegment(log, options, roomBytes));
  }

  #whileCompacting(result: Promise<api.CompactionResult>): Promise<api.CompactionResult> {
    this.#compacting = Promise.allSettled([result]);
    return result.finally(() => (this.#compacting = undefined));
  }

  /** For the store's timer. */
  checkpoint(): Promise<void> {
    return this.#keeper.checkpoint();
  }

  async close(): Promise<void> {
    await this.#shutDown(true);
    if (this.failure && !this.#deleting) throw this.failure;
  }

  delete(): Promise<void> {
    return (this.#deleting ??= this.#environment.delete(this, () => this.#shutDown(false)));
  }

  #shutDown(keepsData: boolean): Promise<void> {
    return (this.#closing ??= this.#keeper.close(keepsData).then(async () => {
      await this.#compacting;
      for (const { file } of this.#state.segments) await file.whenUnlocked();
      this.#environment.onClosed(this);
    }));
  }
}

function assertOffset(offset: number): void {
  if (!Number.isSafeInteger(offset) || offset < 0) throw new RangeError(`${offset} is not an offset`);
}
