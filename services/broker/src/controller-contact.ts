import { DEFAULT_SESSION_TIMEOUT_MS, type MetadataCopy } from '@highwater/metadata';
import type { Clock } from '@highwater/runtime/core';

/** What the active controller answered to a heartbeat, and when that heartbeat left. */
export interface HeartbeatAnswer {
  readonly sentAtMs: number;
  readonly metadataVersion: number;
  readonly sessionTimeoutMs: number;
}

/** How recently the broker has heard from the controller. Times count from sending, so they end before the controller's. */
export class ControllerContact {
  readonly #clock: Clock;
  readonly #metadata: Pick<MetadataCopy, 'position'>;
  #sessionTimeoutMs = DEFAULT_SESSION_TIMEOUT_MS;
  #answeredAtMs = -Infinity;
  #currentAtMs = -Infinity;
  /** The oldest answer whose version the broker's copy has yet to reach. */
  #awaited: HeartbeatAnswer | undefined;

  constructor(clock: Clock, metadata: Pick<MetadataCopy, 'position'>) {
    this.#clock = clock;
    this.#metadata = metadata;
  }

  get sessionTimeoutMs(): number {
    return this.#sessionTimeoutMs;
  }

  /** An active controller has answered within a session. */
  get isInContact(): boolean {
    return this.#clock.monotonicMs() - this.#answeredAtMs < this.#sessionTimeoutMs;
  }

  /** The broker's metadata lacks nothing that the controller had decided a session ago. */
  get isMetadataCurrent(): boolean {
    this.#confirm();
    return this.#clock.monotonicMs() - this.#currentAtMs < this.#sessionTimeoutMs;
  }

  hear(answer: HeartbeatAnswer): void {
    this.#sessionTimeoutMs = answer.sessionTimeoutMs;
    this.#answeredAtMs = answer.sentAtMs;
    this.#confirm();
    // A version goes down only with a restored store, and the earlier one is then never reached.
    if (this.#awaited === undefined || answer.metadataVersion <= this.#awaited.metadataVersion)
      this.#awaited = answer;
  }

  #confirm(): void {
    const awaited = this.#awaited;
    if (awaited === undefined || this.#metadata.position.version < awaited.metadataVersion) return;
    this.#currentAtMs = awaited.sentAtMs;
    this.#awaited = undefined;
  }
}
