import type { Clock } from '@highwater/runtime/core';
import { type Address, formatAddress } from '@highwater/transport';
import { isDenial, KafkaError, rethrow } from '../errors.ts';

/** A client retries many times a second, so `onRetry` hears of each error code only this often. */
const RETRY_NOTICE_MS = 1_000;

interface Parts {
  readonly clock: Clock;
  readonly bootstrap: readonly Address[];
  readonly connectTimeoutMs: number;
  readonly onRetry: ((error: KafkaError) => void) | undefined;
}

/**
 * Knows whether a client has ever reached a broker. Until it has, silence most likely means a wrong address, and calls
 * fail early. After that it means an outage: the client retries, and reports the failures to `onRetry`.
 */
export class Reachability {
  readonly #parts: Parts;
  /** By error code, when the program was last told. */
  readonly #toldAtMs = new Map<string, number>();
  #hasReachedBroker = false;
  #connectError: KafkaError | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  get hasReachedBroker(): boolean {
    return this.#hasReachedBroker;
  }

  noteConnected(): void {
    this.#hasReachedBroker = true;
  }

  /** A broker that refuses a certificate or a login has been reached, and its refusal is reported by itself. */
  noteConnectFailure(error: KafkaError): void {
    this.#hasReachedBroker ||= isDenial(error);
    if (error.retriable) this.#connectError = error;
    this.noteRetry(error);
  }

  /** Ignores an error that is not retriable, since some call rejects with that. */
  noteRetry(error: KafkaError): void {
    const { clock, onRetry } = this.#parts;
    if (onRetry === undefined || !error.retriable) return;
    const nowMs = clock.monotonicMs();
    if (nowMs - (this.#toldAtMs.get(error.code) ?? -Infinity) < RETRY_NOTICE_MS) return;
    this.#toldAtMs.set(error.code, nowMs);
    // The callback runs by itself, so that it finds the client in order, and what it throws is not taken for the client's.
    Promise.resolve(error).then(onRetry).catch(rethrow);
  }

  /** For a call that has waited `connectTimeoutMs` while no broker has ever been reached. */
  unreachedError(): KafkaError {
    const { bootstrap, connectTimeoutMs } = this.#parts;
    const cause = this.#connectError;
    const addresses = bootstrap.map(formatAddress).join(',');
    const reason = cause === undefined ? '' : ` Last error: ${cause.message}`;
    const message = `No broker answered at ${addresses} within ${connectTimeoutMs} ms, and none has before. Check bootstrap.${reason}`;
    return new KafkaError('CONNECTION_FAILED', message, { retriable: true, cause });
  }
}
