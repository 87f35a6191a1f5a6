import assert from 'node:assert/strict';
import fc from 'fast-check';
import { test } from 'vitest';
import { baseOffset, buildBatch, type Log } from '../src/index.ts';
import { MemoryDisk } from '../testing/index.ts';
import { allBatches, FOLDER, newStore, seededRandom, TestClock, UNLIMITED } from './fixtures.ts';
import { Model, type ModelBatch } from './model.ts';

/** Drives a log and its model with the same steps. The disk finishes calls late and out of order. */
class Run {
  readonly random: () => number;
  readonly clock = new TestClock();
  readonly disk: MemoryDisk;
  readonly config;
  model = new Model();
  store!: ReturnType<typeof newStore>;
  log!: Log;
  epoch = 0;
  wasKilled = false;
  /** The number of disk calls after which `onCrash` is called and the disk stops. */
  callsUntilCrash = Infinity;
  onCrash = () => {};

  constructor(seed: number) {
    this.random = seededRandom(seed);
    this.config = {
      ...UNLIMITED,
      segmentBytes: this.pick([600, 2000, 100_000]),
      segmentMs: this.pick([Infinity, 3000]),
      indexIntervalBytes: this.pick([0, 200, 4096]),
      flushMessages: this.pick([Infinity, Infinity, 1, 7]),
    };
    const delay = (run: () => void, ticks: number) =>
      queueMicrotask(ticks > 0 ? () => delay(run, ticks - 1) : run);
    this.disk = new MemoryDisk({
      schedule: (run) => (this.callsUntilCrash-- > 0 ? delay(run, this.below(12)) : this.onCrash()),
    });
  }

  below = (limit: number) => Math.floor(this.random() * limit);
  between = (low: number, high: number) => low + this.below(high - low + 1);
  pick = <T>(choices: T[]) => choices[this.below(choices.length)];

  async open() {
    this.clock.timers.clear();
    this.store = newStore(this.disk.forProcess(), {
      clock: this.clock,
      maxOpenFiles: this.pick([1, 100]),
      maxIndexBytes: this.pick([0, 2 ** 20]),
      maxUnflushedBytes: this.pick([4000, 2 ** 30]),
      checkpointIntervalMs: 2000,
    });
    this.log = await this.store.open(FOLDER, this.config);
  }

  newBatch(first: number): ModelBatch {
    if (this.below(8) === 0) this.epoch += this.between(1, 2);
    const timestamps = Array.from(
      { length: this.between(1, 4) },
      () => this.clock.nowMs() - this.below(1500),
    );
    const producerId = this.pick([-1, 1, 2]);
    const sequence = this.model.nextSequence(producerId);
    const producer = producerId < 0 ? {} : { producerId, producerEpoch: 0, baseSequence: sequence };
    const records = timestamps.map((timestampMs) => ({
      timestampMs,
      value: Buffer.alloc(this.below(90), this.below(256)),
    }));
    const bytes = buildBatch(records, { ...producer, baseOffset: first, leaderEpoch: this.epoch });
    return {
      bytes,
      first,
      last: first + records.length - 1,
      epoch: this.epoch,
      timestamps,
      producerId,
      sequence,
    };
  }

  lead() {
    const batch = this.newBatch(this.model.end);
    const result = this.log.appendAsLeader(Buffer.from(batch.bytes), batch.epoch);
    assert.deepEqual(result, { kind: 'appended', baseOffset: batch.first, lastOffset: batch.last });
    this.model.batches.push(batch);
  }

  follow() {
    const batches = Array.from({ length: this.between(1, 12) }, () => {
      const batch = this.newBatch(this.model.end);
      this.model.batches.push(batch);
      return batch.bytes;
    });
    const recordSet = Buffer.concat(batches);
    assert.deepEqual(this.log.appendAsFollower(recordSet, this.epoch), {
      kind: 'appended',
      sizeBytes: recordSet.length,
    });
  }

  resend() {
    const batch = this.pick(this.model.remembered(this.pick([1, 2])));
    if (!batch) return;
    const result = this.log.appendAsLeader(Buffer.from(batch.bytes), this.epoch);
    assert.deepEqual(result, { kind: 'duplicate', baseOffset: batch.first, lastOffset: batch.last });
  }

  /** Appends may land while the read waits, so it is limited to the log as it is now. */
  async read() {
    const { start, end } = this.model;
    const offset = this.between(start, end);
    const maxOffset = this.pick([end, this.between(offset, end)]);
    const request = {
      offset,
      maxOffset,
      maxBytes: this.pick([0, 150, 700, 2 ** 20]),
      minOneBatch: this.below(2) === 0,
    };
    const readable = this.model.batches.filter((batch) => batch.last >= offset && batch.last < maxOffset);
    const reading = this.log.read(request);
    if (this.below(2) === 0) this.follow();
    const slice = await reading;
    const fits = readable.length > 0 && (request.minOneBatch || readable[0].bytes.length <= request.maxBytes);
    assert.equal(slice !== undefined, fits);
    if (!slice) return;
    const bytes = Buffer.alloc(slice.sizeBytes);
    await slice.readInto(bytes, 0);
    slice.release();
    let sizeBytes = 0;
    const returned = readable.filter((batch) => (sizeBytes += batch.bytes.length) <= bytes.length);
    assert.deepEqual(bytes, Buffer.concat(returned.map((batch) => batch.bytes)));
    assert.ok(returned.length === 1 || bytes.length <= request.maxBytes);
    const next = readable[returned.length];
    if (next || maxOffset === end) assert.equal(slice.reachesLimit, !next);
    if (next && bytes.length + next.bytes.length <= request.maxBytes) {
      const following = await this.log.read({ ...request, offset: next.first });
      following?.release();
      assert.equal(following?.filePosition, 0, 'only the end of a segment stops a read early');
    }
  }

  async lookUp() {
    const timestampMs = this.pick([0, this.clock.nowMs() - this.below(6000)]);
    assert.deepEqual(await this.log.offsetForTimestamp(timestampMs), this.model.firstAt(timestampMs));
    assert.deepEqual(await this.log.offsetOfMaxTimestamp(), this.model.latest());
    const epoch = this.below(this.epoch + 2);
    const { start, end } = this.model;
    if (start < end) assert.deepEqual(this.log.endOffsetForEpoch(epoch), this.model.endOf(epoch));
  }

  /** Starts a durable change, and returns it with what the model is to become. */
  change(): [Promise<void>, () => Model] {
    const { log, model } = this;
    const kind = this.below(10);
    if (kind < 5) {
      const offset = this.between(
        Math.max(0, model.start - 1, model.end - this.pick([8, 100])),
        model.end + 1,
      );
      return [log.truncateTo(offset), () => model.truncatedTo(offset)];
    }
    if (kind < 6) {
      const offset = this.pick([0, model.start, model.end, this.below(model.end + 20)]);
      return [log.resetTo(offset), () => new Model([], offset)];
    }
    log.setHighWatermark(this.between(model.start, model.end));
    const { highWatermark } = log;
    if (kind < 8) return [log.advanceLogStartOffset(highWatermark), () => model.startingAt(highWatermark)];
    log.reconfigure({
      ...this.config,
      retentionBytes: this.pick([Infinity, 1500]),
      retentionMs: this.pick([Infinity, 2000]),
    });
    const retained = () => {
      assert.ok(log.logStartOffset <= highWatermark);
      return model.startingAt(log.logStartOffset);
    };
    return [log.applyRetention(), retained];
  }

  async applyChange() {
    const [done, outcome] = this.change();
    await done;
    this.model = outcome();
  }

  async restart() {
    const { highWatermark } = this.log;
    await this.store.close();
    assert.equal(this.disk.counts.openFiles, 0);
    this.disk.powerCut(this.random);
    await this.open();
    // An index that a killed process wrote and never synced may need a rebuild after the next power cut.
    const { scannedBytes, rebuiltIndexes } = this.log.recovery;
    if (!this.wasKilled || rebuiltIndexes === 0) assert.equal(scannedBytes, 0);
    this.wasKilled = false;
    assert.equal(this.log.highWatermark, highWatermark);
    await this.compareAll();
  }

  /** Crashes now or in the middle of a change, and perhaps again in the middle of recovery. */
  async crash() {
    let candidates = [this.model];
    let keptOffset = this.log.flushedOffset;
    if (this.below(2) === 0) {
      const [done, outcome] = this.change();
      const finished = await this.untilCrash(done);
      candidates = finished ? [outcome()] : [this.model, outcome()];
      keptOffset = Math.min(keptOffset, this.log.flushedOffset);
    }
    const isPowerCut = this.below(3) > 0;
    this.wasKilled = !isPowerCut;
    const stop = () => (isPowerCut ? this.disk.powerCut(this.random) : this.disk.kill());
    stop();
    if (this.below(3) === 0) {
      await this.untilCrash(this.open());
      stop();
    }
    await this.open();
    const { logStartOffset, logEndOffset, recovery } = this.log;
    assert.equal(recovery.lostFlushedData, false);
    assert.ok(logEndOffset >= keptOffset, `flushed to ${keptOffset}, but the log ends at ${logEndOffset}`);
    const survivor = candidates.findLast(
      (model) => model.start === logStartOffset && model.end >= logEndOffset,
    );
    assert.ok(survivor, `no candidate spans ${logStartOffset} to ${logEndOffset}`);
    if (!isPowerCut) assert.equal(logEndOffset, survivor.end);
    this.model = survivor.truncatedTo(logEndOffset);
    await this.compareAll();
    // Offsets cannot tell whether a log with no records was reset, which decides if it knows its producers.
    if (
      logStartOffset === logEndOffset &&
      candidates.filter(({ start }) => start === logStartOffset).length > 1
    ) {
      await this.log.resetTo(logStartOffset);
      this.model = new Model([], logStartOffset);
    }
  }

  async untilCrash(work: Promise<unknown>) {
    this.callsUntilCrash = this.below(40);
    const crashed = new Promise<boolean>((resolve) => (this.onCrash = () => resolve(false)));
    const finished = await Promise.race([work.then(() => true), crashed]);
    this.callsUntilCrash = Infinity;
    return finished;
  }

  async compareAll() {
    const batches = await allBatches(this.log);
    const expected = this.model.batches.filter((batch) => batch.last >= this.model.start);
    assert.deepEqual(
      batches.map((batch) => baseOffset(batch)),
      expected.map((batch) => batch.first),
    );
    assert.ok(Buffer.concat(batches).equals(Buffer.concat(expected.map((batch) => batch.bytes))));
    for (let offset = this.model.start; offset < this.model.end;) {
      const result = await this.log.verify(offset, 1000);
      assert.equal(result.damagedOffset, undefined);
      offset = result.nextOffset;
    }
  }

  async step() {
    const steps: [weight: number, step: () => unknown][] = [
      [8, this.lead],
      [4, this.follow],
      [3, this.resend],
      [6, this.read],
      [3, this.lookUp],
      [3, this.applyChange],
      [2, this.crash],
      [1, this.restart],
      [1, () => this.log.flush().then(() => assert.equal(this.log.flushedOffset, this.model.end))],
      [3, () => this.clock.advance(this.below(1500))],
    ];
    await this.pick(steps.flatMap(([weight, step]) => Array(weight).fill(step))).call(this);
    const { log, model } = this;
    assert.deepEqual([log.logStartOffset, log.logEndOffset], [model.start, model.end]);
    assert.ok(model.start <= log.highWatermark && log.highWatermark <= model.end);
    assert.ok(log.flushedOffset <= log.durableEndOffset && log.durableEndOffset <= model.end);
    assert.equal(log.lastBatchEpoch, model.start < model.end ? model.batches.at(-1)?.epoch : undefined);
  }
}

test('a log agrees with its model through appends, reads, truncation, retention, restarts and crashes', async () => {
  const property = fc.asyncProperty(fc.noBias(fc.noShrink(fc.integer())), async (seed) => {
    const run = new Run(seed);
    await run.open();
    for (let i = 0; i < 150; i++) await run.step();
    await run.restart();
  });
  await fc.assert(property, { seed: 1, numRuns: Number(process.env.LOG_MODEL_RUNS ?? 100) });
}, 600_000);
