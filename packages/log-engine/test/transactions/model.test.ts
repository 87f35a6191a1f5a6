import assert from 'node:assert/strict';
import { test } from 'vitest';
import { lastOffset, type Log, type LogConfig } from '../../src/index.ts';
import { MemoryDisk } from '../../testing/index.ts';
import { batchFrom, EAGER, OPTIONS } from '../compaction/fixtures.ts';
import { bytesAt, CHECKPOINT, FOLDER, newStore, seededRandom, TestClock, UNLIMITED } from '../fixtures.ts';
import { consume, end, fetchCommitted, send } from './fixtures.ts';

const SEED_COUNT = Number(process.env.MODEL_SEEDS ?? 18);
const STEP_COUNT = 300;

/** One offset of the twin, which keeps everything and works each answer out from the start. */
interface Entry {
  readonly producerId?: number;
  readonly key?: string;
  readonly value?: string;
  readonly outcome?: 'commit' | 'abort';
}

interface Transaction {
  readonly producerId: number;
  readonly offsets: number[];
  markerOffset: number;
  outcome?: 'commit' | 'abort';
}

function transactionsOf(twin: readonly Entry[]) {
  const all: Transaction[] = [];
  for (const [offset, { producerId, outcome }] of twin.entries()) {
    if (producerId === undefined) continue;
    const open = all.find((it) => it.producerId === producerId && !it.outcome);
    if (outcome) Object.assign(open ?? {}, { outcome, markerOffset: offset });
    else if (open) open.offsets.push(offset);
    else all.push({ producerId, offsets: [offset], markerOffset: Infinity });
  }
  return all;
}

interface Replica {
  readonly disk: MemoryDisk;
  readonly config: LogConfig;
  log: Log;
  life: number;
  cleaning?: Promise<unknown>;
}

/** A leader and a follower that change places, crash, lose files and compact in the background. */
class Run {
  readonly random: () => number;
  readonly clock = new TestClock();
  readonly replicas: Replica[];
  readonly twin: Entry[] = [];
  readonly compacts: boolean;
  readonly deletes: boolean;
  /** Both replicas have synced everything below it. */
  committedOffset = 0;
  epoch = 0;
  valueCount = 0;

  constructor(seed: number) {
    this.random = seededRandom(seed);
    this.compacts = seed % 2 === 0;
    this.deletes = seed % 3 === 0;
    const delay = (run: () => void, ticks: number) =>
      queueMicrotask(ticks > 0 ? () => delay(run, ticks - 1) : run);
    this.replicas = [0, 1].map(() => ({
      disk: new MemoryDisk({ schedule: (run) => delay(run, this.below(6)) }),
      config: {
        ...UNLIMITED,
        segmentBytes: this.pick([250, 700, this.deletes ? 9000 : 1500]),
        compaction: this.compacts ? { ...EAGER, maxCompactionLagMs: this.pick([Infinity, 4000]) } : undefined,
      },
      log: undefined as unknown as Log,
      life: 0,
    }));
  }

  below = (limit: number) => Math.floor(this.random() * limit);
  pick = <T>(choices: readonly T[]) => choices[this.below(choices.length)];

  get leader() {
    return this.replicas[0].log;
  }

  get follower() {
    return this.replicas[1].log;
  }

  async open(replica: Replica) {
    const clock = { ...this.clock, schedule: () => ({ cancel() {} }) };
    const store = newStore(replica.disk.forProcess(), { clock, maxIndexBytes: this.pick([0, 2 ** 20]) });
    replica.log = await store.open(FOLDER, replica.config);
    const life = replica.life;
    const isAlive = () => replica.life === life;
    replica.log.onDamaged = (offset) => {
      assert.ok(!isAlive(), `Damage was reported at ${offset}`);
    };
  }

  append() {
    const producerId = this.pick([undefined, 1, 1, 2, 3, 4]);
    if (producerId !== undefined && this.below(5) < 2) {
      const outcome = this.pick(['commit', 'abort'] as const);
      assert.equal(end(this.leader, producerId, outcome), 'appended');
      this.twin.push({ producerId, outcome });
      return;
    }
    const entries = Array.from({ length: 1 + this.below(2) }, () => ({
      producerId,
      key: `k${this.below(this.pick([3, 30]))}`,
      value: `v${this.valueCount++}`,
    }));
    const text = entries.map(({ key, value }) => `${key}=${value}`).join(' ');
    if (producerId === undefined) this.leader.appendAsLeader(batchFrom(text), this.epoch);
    else assert.equal(send(this.leader, producerId, text), 'appended');
    this.twin.push(...entries);
  }

  async replicate(maxBytes: number) {
    const { leader, follower } = this;
    if (follower.logEndOffset < leader.logStartOffset) await follower.resetTo(leader.logStartOffset);
    if (follower.logEndOffset < leader.logEndOffset) {
      const result = follower.appendAsFollower(
        await bytesAt(leader, follower.logEndOffset, maxBytes),
        this.epoch,
      );
      assert.equal(result.kind, 'appended');
    }
    follower.setHighWatermark(this.committedOffset);
    follower.setTombstoneHorizon(leader.tombstoneHorizon);
    await follower.advanceLogStartOffset(Math.min(leader.logStartOffset, follower.highWatermark));
  }

  async catchUp(offset: number) {
    do await this.replicate(Infinity);
    while (this.follower.logEndOffset < offset);
  }

  async commit() {
    const { leader, follower } = this;
    await this.catchUp(this.committedOffset + this.below(leader.logEndOffset - this.committedOffset + 1));
    await Promise.all([leader.flush(), follower.flush()]);
    this.committedOffset = follower.logEndOffset;
    for (const log of [leader, follower]) log.setHighWatermark(this.committedOffset);
    const cleanedOffset = Math.min(leader.cleanedOffset, follower.cleanedOffset);
    leader.setTombstoneHorizon(Math.max(leader.tombstoneHorizon, cleanedOffset));
  }

  /** Starts an epoch in which the leader's log is the truth. */
  async lead() {
    const { leader, follower } = this;
    await follower.truncateTo(leader.logEndOffset);
    this.twin.length = leader.logEndOffset;
    leader.assignEpoch(++this.epoch);
    leader.setHighWatermark(this.committedOffset);
  }

  async failOver() {
    await this.catchUp(this.committedOffset);
    await this.follower.flush();
    this.replicas.reverse();
    await this.lead();
  }

  async crash(replica: Replica) {
    const { disk } = replica;
    replica.cleaning = undefined;
    replica.life++;
    if (this.below(2) === 0) disk.kill();
    else disk.powerCut(this.random);
    const names = (await disk.list(FOLDER)) ?? [];
    for (const name of names)
      if (/txnindex|producers/.test(name) && this.below(6) === 0) await this.spoil(disk, name);
    const isSynced = replica.log.flushedOffset === replica.log.logEndOffset && !names.includes('swap');
    if (isSynced && !this.deletes && this.below(5) === 0) await disk.remove(CHECKPOINT);
    await this.open(replica);
    await this.lead();
  }

  async spoil(disk: MemoryDisk, name: string) {
    const sizeBytes = (await disk.sizeOf(`${FOLDER}/${name}`)) ?? 0;
    if (sizeBytes === 0 || this.below(2) === 0) await disk.remove(`${FOLDER}/${name}`);
    else disk.flipBit(`${FOLDER}/${name}`, this.below(sizeBytes));
  }

  /** As after damage: the follower drops committed records, and fetches them again. */
  async refill() {
    const { follower } = this;
    const offset = follower.logStartOffset + this.below(follower.logEndOffset - follower.logStartOffset);
    await follower.truncateTo(offset);
    await this.catchUp(this.committedOffset);
    await follower.flush();
  }

  clean(replica: Replica) {
    const { log } = replica;
    if (replica.cleaning) return;
    const options = { ...OPTIONS, maxMapBytes: this.pick([200, 2 ** 20]) };
    const work = this.deletes && this.below(2) === 0 ? log.trim(options, Infinity) : log.compact(options);
    const cleaning = work.then(
      ({ kind }) => {
        if (replica.cleaning !== cleaning) return;
        assert.match(kind, /cleaned|idle|aborted/);
        replica.cleaning = undefined;
      },
      (error: unknown) => assert.notEqual(replica.cleaning, cleaning, String(error)),
    );
    replica.cleaning = cleaning;
  }

  async step() {
    const replica = this.pick(this.replicas);
    const roll = this.below(100);
    if (roll < 45) for (let count = 1 + this.below(3); count > 0; count--) this.append();
    else if (roll < 50) await this.replicate(this.pick([1, 400]));
    else if (roll < 62) await this.commit();
    else if (roll < 65) await this.failOver();
    else if (roll < 69) await this.crash(replica);
    else if (roll < 72) await this.refill();
    else if (roll < 82) this.clean(replica);
    else if (roll < 85) await replica.cleaning;
    else if (roll < 88) this.clock.advance(this.below(3000));
    else if (roll < 90 && this.deletes) {
      await this.leader.advanceLogStartOffset(this.below(this.leader.highWatermark + 1));
      await replica.log.applyRetention();
    } else await this.check(replica.log);
  }

  async check(log: Log) {
    log.setHighWatermark(this.committedOffset);
    const { logStartOffset, highWatermark, lastStableOffset } = log;
    const transactions = transactionsOf(this.twin);
    const unstable = transactions
      .filter(({ markerOffset }) => markerOffset >= highWatermark)
      .flatMap((it) => it.offsets);
    // A transaction's records below the log start may hold the stable offset there, or may have been forgotten.
    const lowest = Math.max(logStartOffset, Math.min(highWatermark, ...unstable));
    const highest = Math.min(highWatermark, ...unstable.filter((offset) => offset >= logStartOffset));
    assert.ok(
      [lowest, highest].includes(lastStableOffset),
      `${lastStableOffset} is not ${lowest} or ${highest}`,
    );

    const aborted = transactions.filter(({ outcome }) => outcome === 'abort');
    const undone = new Set([...aborted.flatMap(({ offsets }) => offsets), ...unstable]);
    const committed = this.twin
      .slice(0, highWatermark)
      .map(({ key, value }, offset) => ({ key, offset, text: `${offset}:${key}=${value}` }))
      .filter(({ key, offset }) => key !== undefined && !undone.has(offset));
    const fromOffset = logStartOffset + this.below(2) * this.below(lastStableOffset - logStartOffset);
    const seen = await consume(log, fromOffset, this.pick([1, 300, Infinity]));
    const expected = committed
      .filter(({ offset }) => offset >= fromOffset && offset < lastStableOffset)
      .filter(({ key, offset, text }) => {
        const isReplaced = committed.some((later) => later.key === key && later.offset > offset);
        return !this.compacts || !isReplaced || seen.includes(text);
      });
    assert.deepEqual(
      seen,
      expected.map(({ text }) => text),
    );

    const fetched = this.compacts || this.deletes ? undefined : await fetchCommitted(log, fromOffset, 300);
    if (!fetched) return;
    const endOffset = lastOffset(fetched.batches[fetched.batches.length - 1]) + 1;
    const overlapping = aborted
      .filter(({ offsets, markerOffset }) => offsets[0] < endOffset && markerOffset >= fromOffset)
      .map(({ producerId, offsets }) => ({ producerId, firstOffset: offsets[0] }));
    assert.deepEqual(fetched.aborted, overlapping);
  }

  async finish() {
    for (const { producerId, outcome } of transactionsOf(this.twin)) {
      if (outcome) continue;
      end(this.leader, producerId, 'abort');
      this.twin.push({ producerId, outcome: 'abort' });
    }
    await this.catchUp(this.twin.length);
    await this.commit();
    for (const { log, cleaning } of this.replicas) {
      await cleaning;
      await this.check(log);
      assert.deepEqual([log.lastStableOffset, log.openTransactionCount], [this.twin.length, 0]);
    }
  }
}

test.each(Array.from({ length: SEED_COUNT }, (_, seed) => seed))(
  'a read_committed consumer gets what a naive twin holds, with seed %i',
  async (seed) => {
    const run = new Run(seed);
    for (const replica of run.replicas) await run.open(replica);
    for (let step = 0; step < STEP_COUNT; step++) await run.step();
    await run.finish();
  },
);
