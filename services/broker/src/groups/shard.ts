import { buildBatch, lastOffset, readRecords } from '@highwater/log-engine';
import { DecodeError, ErrorCode } from '@highwater/protocol';
import { Notifier, repeat, type Timer } from '@highwater/runtime/core';
import type { BrokerContext } from '../context.ts';
import type { AckWaiter, Leadership } from '../partition/leadership.ts';
import { errorCodeOf } from '../partition/log-errors.ts';
import type { Group } from './group.ts';
import type { GroupMemory } from './group-memory.ts';
import { GroupTable } from './group-table.ts';
import { nextDeadlineMs } from './rebalance.ts';
import { decodeRecord, encodeRecord, type GroupRecord } from './records.ts';
import { type Answer, MAX_DECISION_BYTES, type Step } from './step.ts';
import { type Reflection, UncommittedGroups } from './uncommitted-groups.ts';

/** Most partitions load in less, so a request waits this long before it is told to come back. */
const LOAD_PATIENCE_MS = 500;
/** A write that finds no room costs a reload of the table, so after one, commits are refused for this long. */
const FULL_DISK_PAUSE_MS = 5_000;
const RELOAD_DELAY_MS = 5_000;
const SWEEP_BATCH_BYTES = 256 * 1024;
/** What a batch spends on a record beside its key and value, at most. */
const RECORD_FRAME_BYTES = 16;

export type Decide<Reply> = (table: GroupTable, step: Step, answer: Answer<Reply>) => void;
export type Outcome<Reply> = { readonly reply: Reply } | { readonly errorCode: number };

/**
 * Coordinates the groups of one partition of the offsets topic, for one leadership.
 *
 * A decision changes the table at once and its records are appended in the same turn, so the table is always
 * the replay of the whole log. Each reply then waits until all of the log that it could reflect is committed.
 * A request's records are one batch, which followers copy and a failover keeps whole or not at all.
 * Nothing is ever rolled back: if the log cannot follow, the table is dropped and loaded again.
 */
export class Shard {
  readonly #context: BrokerContext;
  readonly #leadership: Leadership;
  readonly #memory: GroupMemory;
  readonly #name: string;
  readonly #loaded: Notifier;
  /** Requests that a decision has yet to answer. */
  readonly #parked = new Set<Answer<{ errorCode: number }>>();
  readonly #retentionTimer: Timer;
  #table: GroupTable | undefined;
  #uncommitted: UncommittedGroups;
  /** For the next deadline of a session, or the next attempt to load. */
  #timer: Timer | undefined;
  #timerDueMs = Infinity;
  #refusesUntilMs = -Infinity;

  constructor(context: BrokerContext, leadership: Leadership, name: string, memory: GroupMemory) {
    const { clock, config } = context;
    this.#context = context;
    this.#leadership = leadership;
    this.#name = name;
    this.#memory = memory;
    this.#loaded = new Notifier(clock);
    this.#uncommitted = new UncommittedGroups(leadership.log);
    this.#retentionTimer = repeat(clock, config.offsetsRetentionCheckIntervalMs, () => {
      this.#sweep((table, step) => table.applyRetention(step));
    });
    leadership.commitWatchers.add(() => {
      if (!leadership.hasEnded) return;
      this.#retentionTimer.cancel();
      this.#unload();
    });
    this.#load().catch(context.onFailure);
  }

  /** While too few replicas are in sync, or the disk has just refused one, a commit is refused before it is written. */
  get acceptsWrites(): boolean {
    return (
      !this.#leadership.tracker.isBelowMinIsr && this.#context.clock.monotonicMs() >= this.#refusesUntilMs
    );
  }

  /** None until the table is loaded. */
  groups(): Iterable<Group> {
    return this.#table?.all() ?? [];
  }

  /** The table, once it is loaded. Call it again after every `await`. */
  async table(): Promise<GroupTable | number> {
    const leadership = this.#leadership;
    await this.#loaded.until(() => this.#table !== undefined || leadership.hasEnded, LOAD_PATIENCE_MS);
    return (
      this.#table ??
      (leadership.hasEnded ? ErrorCode.NOT_COORDINATOR : ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
    );
  }

  /** Runs a decision on `groupId`, or on no group in particular, and resolves once its answer may be given. */
  async decide<Reply>(
    groupId: string | undefined,
    decide: Decide<Reply>,
    reflection: Reflection = 'everything',
  ): Promise<Outcome<Reply>> {
    const loaded = await this.table();
    if (typeof loaded === 'number') return { errorCode: loaded };
    const outcome = await new Promise<Outcome<Reply>>((resolve) => {
      if (this.#table !== loaded) return resolve({ errorCode: ErrorCode.NOT_COORDINATOR });
      this.#parked.add(resolve);
      this.#step((table, step) => {
        decide(table, step, (reply) => {
          this.#parked.delete(resolve);
          resolve({ reply });
        });
        const group = groupId === undefined ? undefined : table.get(groupId);
        if (group === undefined) return;
        table.dropIfBlank(group);
        this.#wakeBy(nextDeadlineMs(group));
      });
    });
    if ('errorCode' in outcome) return outcome;
    const errorCode =
      this.#table === loaded ? await this.#whenCommitted(groupId, reflection) : ErrorCode.NOT_COORDINATOR;
    return errorCode === ErrorCode.NONE ? outcome : { errorCode };
  }

  /** For what a timer does to all groups. Each of its records stands by itself, so they may take several batches. */
  #sweep(decide: (table: GroupTable, step: Step) => void): void {
    this.#step(decide, SWEEP_BATCH_BYTES);
  }

  #step(decide: (table: GroupTable, step: Step) => void, batchBytes = Infinity): void {
    const { clock, random, config, metadata, logger } = this.#context;
    if (this.#table === undefined) return;
    const step: Step = {
      monotonicMs: clock.monotonicMs(),
      nowMs: clock.nowMs(),
      random,
      config,
      cluster: metadata.cluster,
      memory: this.#memory,
      acceptsWrites: this.acceptsWrites,
      maxBytes: Math.min(MAX_DECISION_BYTES, this.#leadership.config.segmentBytes),
      records: [],
    };
    try {
      decide(this.#table, step);
      this.#append(step, batchBytes);
    } catch (err) {
      logger.error(
        { err, partition: this.#name },
        'the groups of a partition are loaded again, since its log could not follow',
      );
      this.#unload();
      this.#loadAfter(0);
    }
  }

  /** A batch ends before the record that would take it past `batchBytes`. */
  #append({ records, nowMs }: Step, batchBytes: number): void {
    let batch: { record: GroupRecord; timestampMs: number; key: Buffer; value: Buffer | null }[] = [];
    let sizeBytes = 0;
    const flush = (): void => {
      if (batch.length === 0) return;
      const result = this.#leadership.append(buildBatch(batch));
      if (result.kind === 'refused') {
        if (result.error === 'KAFKA_STORAGE_ERROR')
          this.#refusesUntilMs = this.#context.clock.monotonicMs() + FULL_DISK_PAUSE_MS;
        throw new Error(result.message);
      }
      this.#uncommitted.note(
        batch.map(({ record }) => record),
        result.lastOffset + 1,
      );
      batch = [];
      sizeBytes = 0;
    };
    for (const record of records) {
      const { key, value } = encodeRecord(record);
      const recordBytes = RECORD_FRAME_BYTES + key.length + (value?.length ?? 0);
      if (sizeBytes + recordBytes > batchBytes) flush();
      batch.push({ record, timestampMs: Math.floor(nowMs), key, value });
      sizeBytes += recordBytes;
    }
    flush();
  }

  /** A new coordinator's first replies wait here for what its predecessor wrote, too. */
  #whenCommitted(groupId: string | undefined, reflection: Reflection): Promise<number> | number {
    const { clock, config } = this.#context;
    const leadership = this.#leadership;
    const endOffset = leadership.log.logEndOffset;
    if (leadership.isStored(endOffset, true)) return ErrorCode.NONE;
    if (leadership.tracker.isBelowMinIsr) {
      // Nothing more will be committed for now, which need not hold up a group that has no part in the rest.
      const isCommitted = groupId !== undefined && !this.#uncommitted.has(groupId, reflection);
      return isCommitted ? ErrorCode.NONE : ErrorCode.COORDINATOR_NOT_AVAILABLE;
    }
    return new Promise((resolve) => {
      const settle = (errorCode: number): void => {
        timer.cancel();
        leadership.ackWaiters.delete(waiter);
        if (errorCode === ErrorCode.NONE) resolve(errorCode);
        else resolve(leadership.hasEnded ? ErrorCode.NOT_COORDINATOR : ErrorCode.COORDINATOR_NOT_AVAILABLE);
      };
      const waiter: AckWaiter = { endOffset, needsCommit: true, settle };
      const timer = clock.schedule(config.offsetsCommitTimeoutMs, () => settle(ErrorCode.REQUEST_TIMED_OUT));
      leadership.ackWaiters.add(waiter);
    });
  }

  /** Heartbeats only put deadlines off, so they never touch the timer: it wakes early and finds the next. */
  #wakeBy(deadlineMs: number): void {
    const { clock } = this.#context;
    if (deadlineMs >= this.#timerDueMs) return;
    this.#timer?.cancel();
    this.#timerDueMs = deadlineMs;
    this.#timer = clock.schedule(Math.max(1, deadlineMs - clock.monotonicMs()), () => {
      this.#timerDueMs = Infinity;
      this.#sweep((table, step) => this.#wakeBy(table.expireSessions(step)));
    });
  }

  async #load(): Promise<void> {
    const { clock, config, logger } = this.#context;
    const leadership = this.#leadership;
    const table = new GroupTable();
    const uncommitted = new UncommittedGroups(leadership.log);
    try {
      for await (const batch of leadership.log.readBatches(leadership.log.logStartOffset)) {
        if (leadership.hasEnded) return;
        const records = (await readRecords(batch, config)).map(({ key, value }) => decodeRecord(key, value));
        for (const record of records) table.replay(record);
        uncommitted.note(records, lastOffset(batch) + 1);
      }
    } catch (err) {
      // A RangeError means that the log's start moved while it was read.
      if (!(err instanceof DecodeError || err instanceof RangeError)) errorCodeOf(err);
      if (!leadership.hasEnded)
        logger.error({ err, partition: this.#name }, 'cannot load the groups of a partition');
      this.#loadAfter(RELOAD_DELAY_MS);
      return;
    }
    if (leadership.hasEnded) return;
    table.startSessions(clock.monotonicMs());
    this.#table = table;
    this.#uncommitted = uncommitted;
    this.#memory.add(table.all());
    this.#wakeBy(clock.monotonicMs());
    this.#loaded.notify();
  }

  #loadAfter(delayMs: number): void {
    const { clock, onFailure } = this.#context;
    if (this.#leadership.hasEnded) return;
    this.#timer = clock.schedule(delayMs, () => {
      this.#load().catch(onFailure);
    });
  }

  #unload(): void {
    this.#table = undefined;
    this.#timer?.cancel();
    this.#timerDueMs = Infinity;
    for (const answer of this.#parked) answer({ errorCode: ErrorCode.NOT_COORDINATOR });
    this.#parked.clear();
    this.#loaded.notify();
  }
}
