import type { Clock } from '@highwater/runtime/core';
import { type AssignedPartition, NO_POSITION } from '../fetch/assigned-partition.ts';
import type { Position } from '../types.ts';

/**
 * Follows the application's polls: it asks for records, works on them, and asks
 * again. This is the only evidence of what it has finished with, and of whether it is still alive.
 */
export class PollTracker {
  readonly #clock: Clock;
  readonly #onBegin: () => void;
  /** For each partition of the latest delivery, the position before it. */
  readonly #held = new Map<AssignedPartition, Position>();
  #isAsking = false;
  #askedAtMs: number;

  constructor(clock: Clock, onBegin: () => void) {
    this.#clock = clock;
    this.#onBegin = onBegin;
    this.#askedAtMs = clock.monotonicMs();
  }

  /** Whether the application may be working on records. */
  get isHolding(): boolean {
    return this.#held.size > 0;
  }

  /** How long the application has asked for nothing. */
  get absentMs(): number {
    return this.#isAsking ? 0 : this.#clock.monotonicMs() - this.#askedAtMs;
  }

  /** The application asks for records. */
  begin(): void {
    if (this.#isAsking) {
      throw new TypeError('A consumer in a group takes one poll or loop at a time, to know what is finished');
    }
    this.#isAsking = true;
    this.#held.clear();
    this.#onBegin();
  }

  /** Records of the partition are being delivered, starting at `from`. */
  hold(state: AssignedPartition, from: Position): void {
    if (!this.#held.has(state)) this.#held.set(state, from);
  }

  end(): void {
    this.#isAsking = false;
    this.resetAbsence();
  }

  resetAbsence(): void {
    this.#askedAtMs = this.#clock.monotonicMs();
  }

  /** The application has said itself that it is done up to `position`. */
  markFinished(state: AssignedPartition, position: Position): void {
    if (position.offset > (this.#held.get(state)?.offset ?? Infinity)) this.#held.set(state, position);
  }

  /** Just after the last record that is finished with. Undefined if the partition has no position. */
  finished(state: AssignedPartition): Position | undefined {
    const { position } = state;
    if (position === NO_POSITION) return undefined;
    const heldFrom = this.#held.get(state);
    return heldFrom !== undefined && heldFrom.offset < position.offset ? heldFrom : position;
  }
}
