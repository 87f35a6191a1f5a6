import { type AssignedPartition, NO_POSITION } from '../consumer/assigned-partition.ts';
import type { GroupOffset } from '../consumer/types.ts';
import { asKafkaError, type KafkaError, partitionLost } from '../errors.ts';
import { partitionKey } from '../partitions.ts';
import type { Position } from '../types.ts';
import { CommitQueue, type CommitQueueParts } from './commit-queue.ts';
import { checkOffsets } from './offsets.ts';
import type { Turns } from './turns.ts';

/** An automatic commit that ends in one of these is no news: the records are delivered again, as promised. */
const EXPECTED = ['PARTITION_LOST', 'UNKNOWN_TOPIC_OR_PARTITION', 'TIMED_OUT', 'CLIENT_CLOSED'];

/** Chooses the offsets that a member commits, at the application's call or by itself. */
export class Commits {
  readonly #parts: CommitQueueParts;
  readonly #turns: Turns;
  readonly #queue: CommitQueue;
  /** The finished offset at the latest automatic commit, which spares a request while nothing moves. */
  readonly #automatic = new WeakMap<AssignedPartition, number>();
  #refusal: KafkaError | undefined;

  constructor(parts: CommitQueueParts, turns: Turns) {
    this.#parts = parts;
    this.#turns = turns;
    this.#queue = new CommitQueue(parts);
  }

  /** Throws, once, why the broker would not take an automatic commit. */
  reportRefusal(): void {
    const refusal = this.#refusal;
    this.#refusal = undefined;
    if (refusal !== undefined) throw refusal;
  }

  /** `delivered` takes in the records that the application holds, and `finished` does not. */
  commit(what: readonly GroupOffset[] | 'delivered' | 'finished', timeoutMs: number): Promise<void> {
    const offsets = new Map<AssignedPartition, Position>();
    if (typeof what === 'string') {
      for (const state of this.#parts.active.values()) {
        const position = what === 'delivered' ? state.position : this.#turns.finished(state);
        if (position !== undefined && position !== NO_POSITION) offsets.set(state, position);
      }
    } else {
      for (const given of checkOffsets(what)) {
        const state = this.#parts.active.get(partitionKey(given));
        if (state === undefined) throw partitionLost(given);
        offsets.set(state, given);
      }
    }
    for (const [state, position] of offsets) this.#turns.vouchFor(state, position);
    return this.#queue.commit(offsets, timeoutMs);
  }

  /** Commits what is finished of these partitions, after every earlier commit. Never rejects. */
  async commitAutomatically(partitions: Iterable<AssignedPartition>): Promise<void> {
    const offsets = new Map<AssignedPartition, Position>();
    for (const state of partitions) {
      if (!this.#queue.owns(state)) continue;
      const position = this.#turns.finished(state);
      if (position !== undefined && position.offset !== this.#automatic.get(state))
        offsets.set(state, position);
    }
    // Until the answer, it is not known which of the two offsets the coordinator has.
    for (const state of offsets.keys()) this.#automatic.delete(state);
    try {
      await this.#queue.commit(offsets, this.#parts.cluster.settings.requestTimeoutMs);
      for (const [state, { offset }] of offsets) this.#automatic.set(state, offset);
    } catch (cause) {
      const error = asKafkaError(cause);
      if (EXPECTED.includes(error.code)) return;
      this.#refusal = error;
      this.#parts.onChange();
    }
  }
}
