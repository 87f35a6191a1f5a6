/** Gateways, a store and brokers whose every step waits for a seeded scheduler. The brokers' rules are the real ones. */
import { type BatchOutcome, KafkaError, type StampedBatch } from '@highwater/client';
import { Producers } from '../../../packages/log-engine/src/log/producers.ts';
import { buildBatch, stampBatch } from '../../../packages/log-engine/src/records/index.ts';
import { Dice } from '../../../test/sim/world/dice.ts';
import type { KeyedWorld } from '../src/v1/idempotency/keyed-write.ts';
import { ProducerIds } from '../src/v1/idempotency/producer-ids.ts';
import type { EntryStore } from '../src/v1/idempotency/saved-entry.ts';
import { type Stored, StoreUnavailable } from '../src/store/backend.ts';

class ModelPartition {
  readonly values: string[] = [];
  #producers = Producers.startingAt(0);

  append({ records, stamp }: StampedBatch): BatchOutcome {
    const values = records.map(({ value }) => String(value));
    const batch = buildBatch(
      values.map((value) => ({ value })),
      stamp,
    );
    const verdict = this.#producers.check(batch);
    if (verdict?.kind === 'refused')
      return { status: 'failed', error: new KafkaError(verdict.error, verdict.message) };
    if (verdict !== undefined) return { status: 'stored', baseOffset: verdict.baseOffset };
    const baseOffset = this.values.length;
    stampBatch(batch, 0, baseOffset, 0);
    this.#producers.track(batch, 0, 0);
    this.values.push(...values);
    return { status: 'stored', baseOffset };
  }

  /** Keeps only each producer's last batch, which is the least that a broker may remember. */
  forgetOlderBatches(): void {
    const { isComplete, producers } = this.#producers.snapshot();
    const lastOnly = producers.map((producer) => ({ ...producer, batches: producer.batches.slice(-1) }));
    this.#producers = new Producers({ isComplete, producers: lastOnly });
  }

  forgetProducers(): void {
    this.#producers.expire(Infinity);
  }
}

export class ModelWorld {
  readonly dice: Dice;
  readonly partitions = Array.from({ length: 4 }, () => new ModelPartition());
  entries = new Map<string, Stored>();
  nowMs = 0;
  /** The chance that a call fails, before or after it has had its effect. */
  faultRate = 0;
  /** The chance that a broker refuses a batch for good, as after a change of the topic's settings. */
  refusalRate = 0;
  producerIdCount = 0;
  readonly #waiting: { resume: () => void; weight: number }[] = [];
  #stampCount = 0;

  constructor(seed: number) {
    this.dice = new Dice(seed);
  }

  /** A process. Once killed it never takes another step, though what it has sent may still arrive. */
  startGateway(): KeyedWorld & { kill: () => void } {
    let isAlive = true;
    const call = async <T>(effect: () => T, lost: (hadEffect: boolean) => T): Promise<T> => {
      const fate = this.dice.chance(this.faultRate)
        ? this.dice.pick(['unsent', 'unanswered', 'late'])
        : 'fine';
      await this.#turn();
      if (fate === 'late') void this.#turn().then(effect);
      const result = fate === 'fine' || fate === 'unanswered' ? effect() : undefined;
      await this.#turn();
      if (!isAlive) return new Promise(() => undefined);
      return fate === 'fine' ? (result as T) : lost(fate !== 'unsent');
    };
    const down = (): never => {
      throw new StoreUnavailable('Redis is down');
    };
    const store: EntryStore = {
      get: (_space, key) => call(() => this.entries.get(key), down),
      swap: async (_space, key, expected, { text }) => {
        const once = () => call(() => this.#swap(key, expected, text), down);
        // A client that reconnects may send a command again.
        if (this.dice.chance(this.faultRate)) await once();
        return once();
      },
    };
    const error = new KafkaError('TIMED_OUT', 'No answer', { retriable: true });
    const sendOne = (batch: StampedBatch) =>
      call(
        () => this.#append(batch),
        (hadEffect): BatchOutcome => ({ status: hadEffect ? 'unknown' : 'failed', error }),
      );
    return {
      store,
      ids: new ProducerIds({ clusterId: () => 'c', newProducerId: async () => ++this.producerIdCount }),
      send: (batches) => Promise.all(batches.map(sendOne)),
      nowMs: () => this.nowMs,
      kill: () => (isAlive = false),
    };
  }

  /** Lets one waiting step happen. Returns false if there is none. */
  async step(): Promise<boolean> {
    await new Promise((resolve) => process.nextTick(resolve));
    let point = this.dice.random() * this.#waiting.reduce((sum, { weight }) => sum + weight, 0);
    const index = this.#waiting.findIndex(({ weight }) => (point -= weight) <= 0);
    const [next] = this.#waiting.splice(index, 1);
    next?.resume();
    await new Promise((resolve) => setImmediate(resolve));
    return next !== undefined;
  }

  async finish<T>(work: Promise<T>): Promise<T> {
    const settled = Promise.allSettled([work]);
    while (await this.step());
    await settled;
    return work;
  }

  /** A light step is a paused process or a slow link: whole requests come and go before it. */
  #turn(): Promise<void> {
    const weight = this.dice.chance(0.05) ? 0.002 : 1;
    return new Promise((resume) => this.#waiting.push({ resume, weight }));
  }

  #append(batch: StampedBatch): BatchOutcome {
    if (!this.dice.chance(this.refusalRate)) return this.partitions[batch.partition].append(batch);
    return { status: 'failed', error: new KafkaError('MESSAGE_TOO_LARGE', 'Too large') };
  }

  #swap(key: string, expected: Stored | undefined, text: string | undefined): Stored | undefined | false {
    if (this.entries.get(key)?.stamp !== expected?.stamp) return false;
    if (text === undefined) this.entries.delete(key);
    else this.entries.set(key, { text, stamp: String(++this.#stampCount) });
    return this.entries.get(key);
  }
}
