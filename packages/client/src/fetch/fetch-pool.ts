import type { Clock } from '@highwater/runtime/core';
import type { ClientConnection } from '@highwater/transport';
import { DeadlineTimer } from '../cluster/deadlines.ts';
import type { Lifetime } from '../cluster/lifetime.ts';
import type { Broker } from '../cluster/metadata-cache.ts';
import { asKafkaError, clientClosed } from '../errors.ts';

const IDLE_MS = 30_000;
/** The rest of the connections are for fetches that do not wait, so those are never stuck for long. */
const PARKED_SHARE = 0.75;

/** Gets a connection, or the reason why there is none. */
type Borrower = (outcome: ClientConnection | Error) => void;

/**
 * The fetch connections to one broker. A broker answers a connection's requests in order, so each carries one
 * fetch at a time. At the bound, borrowers queue in order of arrival.
 */
export class FetchPool {
  readonly #broker: Broker;
  readonly #lifetime: Lifetime;
  readonly #clock: Clock;
  readonly #maxConnections: number;
  /** The one that has been idle longest is first. */
  #idle: { connection: ClientConnection; sinceMs: number }[] = [];
  readonly #borrowers = new Set<Borrower>();
  readonly #trim: DeadlineTimer;
  #open = 0;
  #connecting = 0;
  #parked = 0;

  constructor(broker: Broker, lifetime: Lifetime, clock: Clock, maxConnections: number) {
    this.#broker = broker;
    this.#lifetime = lifetime;
    this.#clock = clock;
    this.#maxConnections = maxConnections;
    this.#trim = new DeadlineTimer(clock, () => this.#closeIdle());
    lifetime.onClose(() => {
      this.#trim.cancel();
      for (const borrower of this.#borrowers) borrower(clientClosed());
    });
  }

  /** Whether one more fetch may wait at the broker for records. If so, `unpark` must follow. */
  tryPark(): boolean {
    if (this.#parked >= Math.floor(this.#maxConnections * PARKED_SHARE)) return false;
    this.#parked++;
    return true;
  }

  unpark(): void {
    this.#parked--;
  }

  /** Lends a connection to `use`. Aborting closes it, which is the only way to take back a fetch. */
  async withConnection<T>(
    signal: AbortSignal,
    use: (connection: ClientConnection) => Promise<T>,
  ): Promise<T> {
    const connection = await this.#borrow(signal);
    const close = (): void => connection.close();
    signal.addEventListener('abort', close);
    try {
      signal.throwIfAborted();
      return await use(connection);
    } finally {
      signal.removeEventListener('abort', close);
      this.#offer(connection);
    }
  }

  #borrow(signal: AbortSignal): Promise<ClientConnection> {
    if (this.#lifetime.isClosed || signal.aborted) return Promise.reject(clientClosed());
    const idle = this.#idle.pop();
    if (idle !== undefined) return Promise.resolve(idle.connection);
    return new Promise((resolve, reject) => {
      const abort = (): void => borrower(clientClosed());
      const borrower: Borrower = (outcome) => {
        this.#borrowers.delete(borrower);
        signal.removeEventListener('abort', abort);
        if (outcome instanceof Error) reject(outcome);
        else resolve(outcome);
      };
      signal.addEventListener('abort', abort);
      this.#borrowers.add(borrower);
      this.#grow();
    });
  }

  #grow(): void {
    while (
      !this.#lifetime.isClosed &&
      this.#connecting < this.#borrowers.size &&
      this.#open + this.#connecting < this.#maxConnections
    ) {
      this.#connecting++;
      this.#lifetime.connect(this.#broker, this.#onClose).then(
        (connection) => {
          this.#connecting--;
          this.#open++;
          this.#offer(connection);
        },
        (error: unknown) => {
          this.#connecting--;
          const [first] = this.#borrowers;
          first?.(asKafkaError(error));
          this.#grow();
        },
      );
    }
  }

  readonly #onClose = (): void => {
    this.#open--;
    this.#idle = this.#idle.filter(({ connection }) => connection.isOpen);
    this.#grow();
  };

  #offer(connection: ClientConnection): void {
    if (!connection.isOpen || this.#lifetime.isClosed) return;
    const [first] = this.#borrowers;
    if (first !== undefined) first(connection);
    else {
      const sinceMs = this.#clock.monotonicMs();
      this.#idle.push({ connection, sinceMs });
      this.#trim.setFor(sinceMs + IDLE_MS);
    }
  }

  #closeIdle(): void {
    const nowMs = this.#clock.monotonicMs();
    for (const { connection, sinceMs } of [...this.#idle]) {
      if (sinceMs + IDLE_MS <= nowMs) connection.close();
      else this.#trim.setFor(sinceMs + IDLE_MS);
    }
  }
}
