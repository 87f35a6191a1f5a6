/** What a transaction needs of a consumer, in order to commit its offsets together with the output. */
import { KafkaError, partitionLost } from '../errors.ts';
import { type AssignedPartition, NO_POSITION } from '../fetch/assigned-partition.ts';
import type { Position } from '../types.ts';
import type { MemberParts } from './member-contracts.ts';
import { type OffsetToCommit, OUTSIDER } from './offsets.ts';

export interface TransactionalOffsets {
  readonly groupId: string;
  readonly generationIdOrMemberEpoch: number;
  readonly memberId: string;
  readonly groupInstanceId: string | null;
  /**
   * The positions after what the program had been given. It is empty if the consumer has no partitions. Reading it
   * throws if the output of those records could be written twice, and the transaction must then be aborted.
   */
  readonly offsets: readonly OffsetToCommit[];
  readonly onCommitted: () => void;
  /**
   * Sends the consumer back, so that it delivers again every record that is not committed, also those that it
   * delivered after this object was made. Call it too if the outcome is unknown: the consumer then finds out.
   */
  readonly onAborted: () => void;
}

/** Keeps the way to a consumer's group out of the consumer's public methods. */
export const transactionalConsumers = new WeakMap<object, () => TransactionalOffsets>();

/** It changes nothing, so it may be called again for later offsets. Throws a `TypeError` for an unfit consumer. */
export function groupOffsetsOf(consumer: object): TransactionalOffsets {
  const offsetsOf = transactionalConsumers.get(consumer);
  if (offsetsOf === undefined) throw new TypeError('A transaction takes its offsets from a Consumer');
  return offsetsOf();
}

interface Delivered {
  /** Before the first record that is not committed. */
  from: Position;
  /** After the latest record. */
  toOffset: number;
}

/** Tracks the records that a member has delivered and nobody has committed yet. */
export class Uncommitted {
  readonly #parts: MemberParts;
  readonly #rewind: (state: AssignedPartition, from: Position) => void;
  readonly #delivered = new Map<AssignedPartition, Delivered>();
  /** A partition that was given up with such records. Its next owner writes their output too. */
  #dropped: AssignedPartition | undefined;
  /** The records in the program's hands will be delivered again. */
  #isRewound = false;

  constructor(parts: MemberParts, rewind: (state: AssignedPartition, from: Position) => void) {
    this.#parts = parts;
    this.#rewind = rewind;
  }

  onPoll(): void {
    this.#isRewound = false;
  }

  onDelivered(state: AssignedPartition, from: Position): void {
    const toOffset = state.position.offset;
    const delivered = this.#delivered.get(state);
    if (delivered === undefined) this.#delivered.set(state, { from, toOffset });
    else delivered.toOffset = toOffset;
  }

  onCommitted(positions: ReadonlyMap<AssignedPartition, Position>): void {
    for (const [state, { offset, leaderEpoch }] of positions) {
      const delivered = this.#delivered.get(state);
      if (delivered !== undefined && offset < delivered.toOffset) delivered.from = { offset, leaderEpoch };
      else this.#delivered.delete(state);
    }
  }

  onGivenUp(state: AssignedPartition): void {
    if (this.#delivered.delete(state)) this.#dropped = state;
  }

  forTransaction(owns: (state: AssignedPartition) => boolean): TransactionalOffsets {
    const { active, coordinator, membership } = this.#parts;
    const { generationId, memberId, groupInstanceId } = membership.generation ?? OUTSIDER;
    const positions = new Map<AssignedPartition, Position>();
    for (const state of active.values()) {
      // The position of a partition that is being looked up may lie before what is committed.
      const isKnown = state.position !== NO_POSITION && state.lookup === undefined;
      if (isKnown && owns(state)) positions.set(state, state.position);
    }
    const offsets = [...positions].map(([{ topic, topicId, partition }, position]) => {
      return { topic, topicId, partition, ...position };
    });
    const lost = this.#dropped ?? [...this.#delivered.keys()].find((state) => !owns(state));
    const isRewound = this.#isRewound;
    return {
      groupId: coordinator.key,
      generationIdOrMemberEpoch: generationId,
      memberId,
      groupInstanceId,
      get offsets() {
        if (lost !== undefined) throw partitionLost(lost);
        if (isRewound) throw staleRecords();
        return offsets;
      },
      onCommitted: () => this.onCommitted(positions),
      onAborted: () => this.#onAborted(),
    };
  }

  #onAborted(): void {
    this.#isRewound ||= this.#delivered.size > 0 || this.#dropped !== undefined;
    for (const [state, { from }] of this.#delivered) this.#rewind(state, from);
    this.#delivered.clear();
    this.#dropped = undefined;
  }
}

function staleRecords(): KafkaError {
  const reason = 'The consumer has gone back after an aborted transaction, and delivers those records again';
  return new KafkaError('POLL_REQUIRED', `${reason}: poll before the next transaction`);
}
