import { isFiller } from '../records/empty-batch.ts';
import {
  baseOffset,
  baseSequence,
  lastOffset,
  lastSequence,
  partitionLeaderEpoch,
  producerEpoch,
  producerId,
} from '../records/index.ts';
import type { LeaderAppendResult } from '../log.ts';

/** A producer has at most this many batches in flight to one leader, so only these can be sent again. */
const BATCHES_PER_LEADER_EPOCH = 5;
/**
 * While its requests to a deposed leader time out, the Java client goes on writing to the new one, and retries them
 * only then. Kafka has forgotten them by that time, and the partition stalls until the producer gives them up.
 */
const REMEMBERED_LEADER_EPOCHS = 3;
const SEQUENCE_MASK = 0x7fffffff;
/** For each log. Beyond it, the producer that has been idle longest is forgotten. */
export const MAX_PRODUCERS = 10_000;

type Batch = readonly [
  baseSequence: number,
  lastSequence: number,
  baseOffset: number,
  lastOffset: number,
  leaderEpoch: number,
];

interface Producer {
  readonly id: number;
  readonly epoch: number;
  lastAppendMs: number;
  /** Oldest first, and never empty. */
  readonly batches: Batch[];
}

export interface ProducerSnapshot {
  /** Whether every producer that ever wrote to the log is listed. */
  readonly isComplete: boolean;
  readonly producers: readonly Producer[];
}

/** The idempotent producers of one log. All of it derives from the batches. */
export class Producers {
  /** Longest idle first. */
  readonly #byId = new Map<number, Producer>();
  #isComplete: boolean;

  constructor({ isComplete, producers }: ProducerSnapshot) {
    this.#isComplete = isComplete;
    for (const producer of producers) this.#byId.set(producer.id, copyOf(producer));
  }

  /** For a log that starts at `offset` and knows nothing of the producers before it. */
  static startingAt(offset: number): Producers {
    return new Producers({ isComplete: offset === 0, producers: [] });
  }

  snapshot(): ProducerSnapshot {
    return { isComplete: this.#isComplete, producers: Array.from(this.#byId.values(), copyOf) };
  }

  /** Whether the producer is known never to have written here. One that may have been forgotten is not. */
  isNew(id: number): boolean {
    return this.#isComplete && !this.#byId.has(id);
  }

  /** The leader's answer to a batch that must not be written, or undefined if it may be. */
  check(batch: Buffer): LeaderAppendResult | undefined {
    const id = producerId(batch);
    if (id < 0) return undefined;
    const epoch = producerEpoch(batch);
    const sequence = baseSequence(batch);
    const producer = this.#byId.get(id);
    // Where a producer may start is the leader's decision, which goes by `isNew` and by what it has refused.
    if (!producer) return undefined;
    if (epoch < producer.epoch) {
      const message = `Producer ${id} sent epoch ${epoch}, but its epoch is ${producer.epoch}`;
      return { kind: 'refused', error: 'INVALID_PRODUCER_EPOCH', message };
    }
    if (epoch > producer.epoch) return sequence === 0 ? undefined : outOfOrder(id, sequence, 0);
    let expected = 0;
    for (const known of producer.batches) {
      if (known[0] === sequence && known[1] === lastSequence(batch)) {
        return { kind: 'duplicate', baseOffset: known[2], lastOffset: known[3] };
      }
      expected = (known[1] + 1) & SEQUENCE_MASK;
    }
    return sequence === expected ? undefined : outOfOrder(id, sequence, expected);
  }

  /** Takes in a batch that is in the log. It refuses nothing: the leader has decided. */
  track(buffer: Buffer, at: number, nowMs: number): void {
    const id = producerId(buffer, at);
    if (isFiller(buffer, at)) this.markIncomplete();
    if (id < 0) return;
    const epoch = producerEpoch(buffer, at);
    const known = this.#byId.get(id);
    const producer =
      known?.epoch === epoch ? known : { id, epoch, lastAppendMs: nowMs, batches: [] as Batch[] };
    producer.lastAppendMs = nowMs;
    remember(producer.batches, [
      baseSequence(buffer, at),
      lastSequence(buffer, at),
      baseOffset(buffer, at),
      lastOffset(buffer, at),
      partitionLeaderEpoch(buffer, at),
    ]);
    this.#byId.delete(id);
    this.#byId.set(id, producer);
    if (this.#byId.size > MAX_PRODUCERS) this.#forgetOldestWhile(() => this.#byId.size > MAX_PRODUCERS);
  }

  /** Forgets the producers that last wrote before `timeMs`, and returns whether there were any. */
  expire(timeMs: number): boolean {
    const count = this.#byId.size;
    this.#forgetOldestWhile((producer) => producer.lastAppendMs < timeMs);
    return this.#byId.size < count;
  }

  /** Called when batches were lost, whose producers may go on from a sequence that we never see. */
  markIncomplete(): void {
    this.#isComplete = false;
  }

  /** The base offsets of the batches that `check` goes by. */
  rememberedOffsets(): number[] {
    return [...this.#byId.values()].flatMap(({ batches }) => batches.map((batch) => batch[2]));
  }

  hasBatchesFrom(offset: number): boolean {
    for (const { batches } of this.#byId.values())
      if (batches.some((batch) => batch[3] >= offset)) return true;
    return false;
  }

  #forgetOldestWhile(shouldForget: (producer: Producer) => boolean): void {
    for (const producer of this.#byId.values()) {
      if (!shouldForget(producer)) return;
      this.#byId.delete(producer.id);
      this.#isComplete = false;
    }
  }
}

const leaderEpochOf = (batch: Batch | undefined): number | undefined => batch?.[4];

/** Adds a batch, and drops those that can no longer be retried. The last five always stay. */
function remember(batches: Batch[], batch: Batch): void {
  const leaderEpoch = leaderEpochOf(batch);
  const isNewEpoch = leaderEpochOf(batches.at(-1)) !== leaderEpoch;
  if (leaderEpochOf(batches.at(-BATCHES_PER_LEADER_EPOCH)) === leaderEpoch)
    batches.splice(-BATCHES_PER_LEADER_EPOCH, 1);
  batches.push(batch);
  if (batches.length <= BATCHES_PER_LEADER_EPOCH) return;

  const keptEpochs = isNewEpoch
    ? [...new Set(batches.map(leaderEpochOf))].slice(-REMEMBERED_LEADER_EPOCHS)
    : undefined;
  for (const oldest of batches.slice(0, -BATCHES_PER_LEADER_EPOCH)) {
    // Sequences wrap, and a new batch must never be taken for one from the round before.
    const isHalfRoundOld = ((batch[0] - oldest[0]) & SEQUENCE_MASK) > SEQUENCE_MASK / 2;
    if (!isHalfRoundOld && keptEpochs?.includes(leaderEpochOf(oldest)) !== false) return;
    batches.shift();
  }
}

function copyOf(producer: Producer): Producer {
  return { ...producer, batches: [...producer.batches] };
}

function outOfOrder(id: number, sequence: number, expected: number): LeaderAppendResult {
  const message = `Producer ${id} sent sequence ${sequence}, but ${expected} comes next`;
  return { kind: 'refused', error: 'OUT_OF_ORDER_SEQUENCE_NUMBER', message };
}
