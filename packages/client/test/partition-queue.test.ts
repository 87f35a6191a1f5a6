import {
  BATCH_HEADER_BYTES,
  baseSequence,
  hasValidCrc,
  lastSequence,
  producerEpoch,
  recordCount,
  RecordCursor,
} from '@highwater/log-engine/records';
import { ErrorCode } from '@highwater/protocol';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { KafkaError } from '../src/errors.ts';
import { BufferPool } from '../src/cluster/buffer-pool.ts';
import { OpenCalls } from '../src/producer/open-calls.ts';
import { type Attempt, PartitionQueue } from '../src/producer/partition-queue.ts';
import { ProducerBatch } from '../src/producer/producer-batch.ts';
import { ListCall } from '../src/producer/send-call.ts';
import { producerSettings } from '../src/producer/settings.ts';
import type { SendOutcome } from '../src/producer/types.ts';

const POOL_BYTES = 1_000_000;
const BATCH_BYTES = 128;

/** A partition's leader, with Kafka's rules for one producer id. A lenient one lets a stranger start anywhere. */
class ModelBroker {
  readonly log: number[] = [];
  readonly poison = new Set<number>();
  isLenient = false;
  #epoch = -1;
  #recent: { first: number; last: number; offset: number }[] = [];

  append(batch: Buffer): { errorCode: number; offset?: number } {
    expect(hasValidCrc(batch)).toBe(true);
    const values = [];
    const cursor = new RecordCursor(batch.subarray(BATCH_HEADER_BYTES), recordCount(batch));
    while (cursor.next()) values.push(Number(String(cursor.value())));
    if (values.some((value) => this.poison.has(value))) return { errorCode: ErrorCode.INVALID_RECORD };

    const [epoch, first, last] = [producerEpoch(batch), baseSequence(batch), lastSequence(batch)];
    if (epoch < this.#epoch) return { errorCode: ErrorCode.INVALID_PRODUCER_EPOCH };
    const recent = epoch === this.#epoch ? this.#recent : [];
    const repeated = recent.find((known) => known.first === first && known.last === last);
    if (repeated) return { errorCode: ErrorCode.NONE, offset: repeated.offset };
    const isExpected = first === (recent.at(-1)?.last ?? -1) + 1 || (this.isLenient && this.#epoch < 0);
    if (!isExpected) return { errorCode: ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER };
    const offset = this.log.length;
    this.#epoch = epoch;
    this.#recent = [...recent, { first, last, offset }].slice(-5);
    this.log.push(...values);
    return { errorCode: ErrorCode.NONE, offset };
  }
}

/** One queue and its broker. Each method is a step that the property may take at any time. */
class World {
  readonly broker = new ModelBroker();
  readonly outcomes: (SendOutcome | undefined)[] = [];
  readonly pool = new BufferPool(POOL_BYTES, BATCH_BYTES, () => undefined);
  readonly queue = new PartitionQueue('t', 0, {
    settings: producerSettings({ bootstrap: '' }),
    random: () => 0,
    wake: () => undefined,
    onRetry: () => undefined,
    failsFastOnFullDisk: false,
  });
  readonly #identity = { producerId: 1, producerEpoch: 0, isSpent: false };
  /** Sent and not yet answered, with the bytes as they were then. */
  readonly #wire: { attempt: Attempt; bytes: Buffer }[] = [];
  /** Requests that the producer has given up on, and that a broker may still read. */
  readonly #ghosts: Buffer[] = [];
  #nowMs = 0;
  #leader = 0;

  write(timeoutMs = 1e9): void {
    const value = this.outcomes.push(undefined) - 1;
    const record = { value: String(value).padEnd(12) };
    const call = new ListCall(
      't',
      [record],
      { nowMs: 0, startedAtMs: this.#nowMs, timeoutMs },
      new OpenCalls(() => undefined),
      ([outcome]) => {
        expect(this.outcomes[value]).toBeUndefined();
        this.outcomes[value] = outcome;
      },
    );
    if (this.queue.lastBatch?.tryAppend(call, record)) return;
    const batch = new ProducerBatch(0, this.#nowMs, this.pool.tryAllocate(1)!);
    batch.tryAppend(call, record);
    this.queue.push(batch);
  }

  writeMany(): void {
    for (let left = 10; left > 0; left--) this.write();
  }

  writeHasty(): void {
    this.write(1);
  }

  writePoison(): void {
    this.broker.poison.add(this.outcomes.length);
    this.write();
  }

  send(): void {
    for (let batch; (batch = this.queue.next(Infinity, this.#identity));) {
      const attempt = this.queue.begin(batch);
      this.#wire.push({ attempt, bytes: Buffer.from(attempt.bytes) });
    }
  }

  answer(): void {
    this.#land((attempt, bytes) => {
      const { errorCode, offset } = this.broker.append(bytes);
      if (errorCode === ErrorCode.NONE) this.queue.acknowledged(attempt, offset);
      else this.queue.refused(attempt, { errorCode }, this.#nowMs);
    });
  }

  refuse(): void {
    this.#land((attempt) =>
      this.queue.refused(attempt, { errorCode: ErrorCode.NOT_ENOUGH_REPLICAS }, this.#nowMs),
    );
  }

  appendThenRefuse(): void {
    this.#land((attempt, bytes) => {
      this.broker.append(bytes);
      this.queue.refused(attempt, { errorCode: ErrorCode.NOT_LEADER_OR_FOLLOWER }, this.#nowMs);
    });
  }

  disconnect(): void {
    while (this.#wire.length > 0) {
      this.#land((attempt, bytes) => {
        this.#ghosts.push(bytes);
        this.queue.lost(attempt, new KafkaError('CONNECTION_CLOSED', '', { retriable: true }), this.#nowMs);
      });
    }
  }

  changeLeader(): void {
    this.queue.routeTo('id', String(++this.#leader));
    this.disconnect();
  }

  deliverGhost(): void {
    const ghost = this.#ghosts.shift();
    if (ghost) this.broker.append(ghost);
  }

  expire(): void {
    this.queue.expire(++this.#nowMs);
  }

  heal(): void {
    for (let steps = 0; !this.queue.isEmpty || this.#wire.length + this.#ghosts.length > 0; steps++) {
      if (steps > 10_000) throw new Error('The queue is stuck');
      this.send();
      this.answer();
      this.deliverGhost();
    }
  }

  #land(settle: (attempt: Attempt, bytes: Buffer) => void): void {
    const sent = this.#wire.shift();
    if (!sent) return;
    expect(sent.attempt.bytes.equals(sent.bytes), 'bytes changed while on the socket').toBe(true);
    sent.attempt.batch.pooled.release();
    settle(sent.attempt, sent.bytes);
  }
}

const PASSING_FAULTS = ['refuse', 'appendThenRefuse', 'disconnect', 'changeLeader', 'deliverGhost'] as const;
const WORK = ['write', 'writeMany', 'send', 'send', 'send', 'answer', 'answer', 'answer'] as const;

function check(
  extraSteps: ('writeHasty' | 'writePoison' | 'expire')[],
  verify: (world: World) => void,
): void {
  const steps = fc.array(fc.constantFrom(...WORK, ...PASSING_FAULTS, ...extraSteps), {
    maxLength: 80,
    size: 'max',
  });
  fc.assert(
    fc.property(steps, fc.boolean(), (script, isLenient) => {
      const world = new World();
      world.broker.isLenient = isLenient;
      world.changeLeader();
      for (const step of script) world[step]();
      world.heal();
      verify(world);
      expect(world.pool.tryAllocate(POOL_BYTES), 'a buffer was never released').toBeDefined();
    }),
    { seed: 1, numRuns: 1500 },
  );
}

test('through faults that pass, every record is stored once and in order', () => {
  check([], ({ broker, outcomes }) => {
    expect(broker.log).toEqual([...outcomes.keys()]);
    expect(outcomes).toEqual(broker.log.map((offset) => ({ status: 'stored', partition: 0, offset })));
  });
});

test('with expired and refused records too, nothing repeats or changes places, and every outcome is true', () => {
  check(['writeHasty', 'writePoison', 'expire'], ({ broker: { log }, outcomes }) => {
    expect(log).toEqual([...new Set(log)].sort((a, b) => a - b));
    const untrue = [...outcomes.entries()].filter(([value, outcome]) => {
      if (outcome?.status === 'stored') return log[outcome.offset] !== value;
      return outcome?.status === 'failed' ? log.includes(value) : outcome?.status !== 'unknown';
    });
    expect(untrue).toEqual([]);
  });
});

test('five batches are in flight once the first is acknowledged, and one before', () => {
  const world = new World();
  world.changeLeader();
  for (let left = 3; left > 0; left--) world.writeMany();
  const recordsPerBatch = 3;
  const storedAfterRoundTrip = () => {
    world.send();
    for (let left = 10; left > 0; left--) world.answer();
    return world.broker.log.length / recordsPerBatch;
  };
  expect([storedAfterRoundTrip(), storedAfterRoundTrip()]).toEqual([1, 6]);
});

test('a batch refused after a gap is not renumbered while an earlier attempt may still arrive', () => {
  const world = new World();
  const run = (...steps: Exclude<keyof World, 'broker' | 'outcomes' | 'pool' | 'queue'>[]) => {
    for (const step of steps) world[step]();
  };
  run('changeLeader', 'write', 'send', 'answer');
  run('writeHasty', 'send', 'write', 'send', 'disconnect', 'expire');
  run('send', 'answer', 'deliverGhost', 'deliverGhost', 'write', 'heal');
  expect(world.broker.log).toEqual([0, 1, 2, 3]);
  expect(world.outcomes.map((outcome) => outcome?.status)).toEqual([
    'stored',
    'unknown',
    'unknown',
    'stored',
  ]);
});
