import type { Timer } from '@highwater/runtime/core';
import { type Address, ClientConnection, formatAddress, type Link, type Network } from '@highwater/transport';
import { asKafkaError, clientClosed, isDenial, type KafkaError, timedOut } from '../errors.ts';
import { backoffMs, DENIAL_PAUSE_MS } from './backoff.ts';
import type { ClusterSettings } from './settings.ts';

/** Owns connections and retry loops, so that one `close` leaves nothing that keeps the process alive. */
export class Scope {
  readonly #settings: ClusterSettings;
  readonly #closers = new Set<() => void>();
  readonly #mayStayAnonymous: boolean;
  #isClosed = false;

  constructor(settings: ClusterSettings, { mayStayAnonymous = false } = {}) {
    this.#mayStayAnonymous = mayStayAnonymous;
    this.#settings = settings;
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  /** Runs `closer` when the scope closes, unless the returned function was called before. */
  onClose(closer: () => void): () => void {
    this.#closers.add(closer);
    return () => this.#closers.delete(closer);
  }

  /** After a denial it first waits a little, so that a caller who tries again at once causes no storm of logins. */
  async connect(address: Address, onClose?: () => void): Promise<ClientConnection> {
    const { clock, contact, deniedUntilMs } = this.#settings;
    const key = formatAddress(address);
    const pauseMs = (deniedUntilMs.get(key) ?? -Infinity) - clock.monotonicMs();
    if (pauseMs > 0) await this.sleep(pauseMs);
    else deniedUntilMs.delete(key);
    try {
      const connection = await this.#open(address, onClose);
      contact.noteConnected();
      return connection;
    } catch (cause) {
      const error = asKafkaError(cause);
      if (isDenial(error)) deniedUntilMs.set(key, clock.monotonicMs() + DENIAL_PAUSE_MS);
      if (!this.#isClosed) contact.noteConnectFailure(error);
      throw error;
    }
  }

  async #open(address: Address, onClose: (() => void) | undefined): Promise<ClientConnection> {
    if (this.#isClosed) throw clientClosed();
    const { clock, clientId, connectTimeoutMs, login } = this.#settings;
    let link: Link | undefined;
    const connecting = new AbortController();
    const forget = this.onClose(() => {
      connecting.abort();
      link?.close();
    });
    // The link is caught as it opens, since a frozen broker accepts it and then never negotiates.
    const network: Network = {
      listen: (...args) => this.#settings.network.listen(...args),
      connect: async (target, options, timeoutMs) => {
        link = await this.#settings.network.connect(target, options, timeoutMs, connecting.signal);
        if (!this.#isClosed) return link;
        link.close();
        throw clientClosed();
      },
    };
    const closed = (): void => {
      forget();
      onClose?.();
    };
    try {
      return await ClientConnection.open({
        network,
        clock,
        address,
        clientId,
        connectTimeoutMs,
        login,
        mayStayAnonymous: this.#mayStayAnonymous,
        onClose: closed,
      });
    } catch (error) {
      forget();
      throw error;
    }
  }

  /**
   * Repeats `attempt` while it fails with a retriable error. The deadline holds even while an attempt hangs;
   * `signal` then tells that attempt to let go of what it holds. `isFinal` may end it early on a retriable error.
   */
  retry<T>(
    action: string,
    timeoutMs: number,
    attempt: (signal: AbortSignal) => Promise<T>,
    isFinal?: (error: KafkaError) => boolean,
  ): Promise<T> {
    if (this.#isClosed) return Promise.reject(clientClosed());
    const { clock, random, contact, connectTimeoutMs } = this.#settings;
    return new Promise((resolve, reject) => {
      const over = new AbortController();
      let pause: Timer | undefined;
      let lastError: KafkaError | undefined;
      let failures = 0;
      const finish = (): void => {
        deadline.cancel();
        firstContact?.cancel();
        pause?.cancel();
        forget();
        over.abort();
      };
      const fail = (error: KafkaError): void => {
        finish();
        reject(error);
      };
      const succeed = (value: T): void => {
        finish();
        resolve(value);
      };
      const run = (): void => {
        attempt(over.signal).then(succeed, (error: unknown) => {
          if (over.signal.aborted) return;
          lastError = asKafkaError(error);
          if (!lastError.retriable || isFinal?.(lastError) === true) return fail(lastError);
          contact.noteRetry(lastError);
          pause = clock.schedule(backoffMs(++failures, random), run);
        });
      };
      const deadline = clock.schedule(timeoutMs, () => fail(timedOut(action, timeoutMs, lastError)));
      const failIfUnreached = (): void => {
        if (!contact.hasReachedBroker) fail(contact.unreachedError());
      };
      const firstContact =
        contact.hasReachedBroker || timeoutMs <= connectTimeoutMs
          ? undefined
          : clock.schedule(connectTimeoutMs, failIfUnreached);
      const forget = this.onClose(() => fail(clientClosed()));
      run();
    });
  }

  /** Like `retry`, for as long as the scope is open. Each attempt must bound itself. */
  async persist<T>(attempt: () => Promise<T>): Promise<T> {
    for (let failures = 1; !this.#isClosed; failures++) {
      try {
        return await attempt();
      } catch (error) {
        if (!asKafkaError(error).retriable) throw asKafkaError(error);
      }
      await this.sleep(backoffMs(failures, this.#settings.random));
    }
    throw clientClosed();
  }

  /** Ends early if the scope closes. */
  sleep(delayMs: number): Promise<void> {
    if (this.#isClosed) return Promise.resolve();
    return new Promise((resolve) => {
      const wake = (): void => {
        timer.cancel();
        forget();
        resolve();
      };
      const timer = this.#settings.clock.schedule(delayMs, wake);
      const forget = this.onClose(wake);
    });
  }

  close(): void {
    this.#isClosed = true;
    for (const closer of this.#closers) closer();
    this.#closers.clear();
  }
}
