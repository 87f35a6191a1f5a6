import { sleep } from '@highwater/runtime/core';
import type { BrokerContext } from '../context.ts';
import type { Leadership } from './leadership.ts';
import { ignoreLogError, isDamage } from './log-errors.ts';
import type { Replica } from './replica.ts';
import type { Replicas } from './replicas.ts';

const MAX_STEP_BYTES = 1024 * 1024;
/** The first pass leaves a broker that has just started time to catch up. */
const MAX_FIRST_DELAY_MS = 60_000;
/** A damaged leader is replaced within moments. This leaves time for a controller to fail over first. */
const MAX_HANDOVER_MS = 15_000;

/**
 * Reads stored batches back and checks them, at a bounded rate. A read finds only the damage that it meets, and
 * so never what a follower holds, or what nobody asks for until the other copies are gone.
 */
export class Scrubber {
  readonly #context: BrokerContext;
  readonly #signal: AbortSignal;
  readonly #stepBytes: number;
  readonly #suspects = new Map<Replica, number>();
  /** When a reader first met damage under each leadership. */
  readonly #blockedSinceMs = new WeakMap<Leadership, number>();

  /** Runs until `signal` aborts. */
  constructor(context: BrokerContext, replicas: Replicas, signal: AbortSignal) {
    this.#context = context;
    this.#signal = signal;
    this.#stepBytes = Math.min(MAX_STEP_BYTES, context.config.scrubBytesPerSecond);
    this.#scrub(replicas).catch(context.onFailure);
  }

  /** Checks the batches at `offset` now, because a reader could not get past them. */
  suspect(replica: Replica, offset: number): void {
    if (replica.isDamaged || this.#suspects.has(replica)) return;
    this.#suspects.set(replica, offset);
    if (this.#suspects.size === 1) this.#checkSuspects().catch(this.#context.onFailure);
  }

  /** For a leader whose reader has met damage: whether another replica is likely to take over, and serve it. */
  expectsSuccessor({ leadership, state }: Replica): boolean {
    if (leadership === undefined) return true;
    const nowMs = this.#context.clock.monotonicMs();
    const sinceMs = this.#blockedSinceMs.get(leadership) ?? nowMs;
    this.#blockedSinceMs.set(leadership, sinceMs);
    return state.isr.length > 1 && nowMs - sinceMs < MAX_HANDOVER_MS;
  }

  async #checkSuspects(): Promise<void> {
    for (const [replica, offset] of this.#suspects) {
      await this.#step(replica, offset);
      this.#suspects.delete(replica);
    }
  }

  async #scrub(replicas: Replicas): Promise<void> {
    const { clock, config } = this.#context;
    await sleep(clock, Math.min(config.scrubIntervalMs, MAX_FIRST_DELAY_MS), this.#signal);
    while (!this.#signal.aborted) {
      for (const replica of [...replicas.all()]) {
        const endOffset = replica.log?.logEndOffset ?? 0;
        let offset = replica.log?.logStartOffset;
        while (offset !== undefined && offset < endOffset) offset = await this.#step(replica, offset);
      }
      await sleep(clock, config.scrubIntervalMs, this.#signal);
    }
  }

  /** Checks one stretch and waits for as long as the rate demands. Returns where to go on, if anywhere. */
  async #step(replica: Replica, offset: number): Promise<number | undefined> {
    const { clock, config } = this.#context;
    const { log } = replica;
    if (log === undefined || replica.work !== undefined || this.#signal.aborted) return undefined;
    const result = await log
      .verify(offset, this.#stepBytes)
      .catch((error: unknown) =>
        isDamage(error)
          ? { nextOffset: offset, damagedOffset: offset, checkedBytes: 0 }
          : ignoreLogError(error),
      );
    if (result?.damagedOffset !== undefined && replica.log === log) replica.markDamaged(result.damagedOffset);
    // A step ends with a whole batch, which may be far larger than the step.
    const chargedBytes = Math.max(result?.checkedBytes ?? 0, Math.min(this.#stepBytes, log.sizeBytes));
    await sleep(clock, (1000 * chargedBytes) / config.scrubBytesPerSecond, this.#signal);
    return result !== undefined && result.damagedOffset === undefined && result.nextOffset > offset
      ? result.nextOffset
      : undefined;
  }
}
