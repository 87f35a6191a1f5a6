import type { Timer } from '@highwater/runtime/core';
import { type Address, type ClientConnection, formatAddress } from '@highwater/transport';
import { asKafkaError, clientClosed, isDenial, type KafkaError } from '../errors.ts';
import type { Lifetime } from './lifetime.ts';
import type { ClusterSettings } from './settings.ts';

/** How long one broker may stay silent before the next is asked as well. */
const HEDGE_MS = 200;
/** How long a broker that failed is asked last. */
const SUSPECT_MS = 2000;
/** Once one broker has denied this client, how long the silent ones get to let it in. */
const DENIAL_GRACE_MS = 2000;

export type Question<T> = (connection: ClientConnection) => Promise<T>;

interface Peer {
  unanswered: number;
  /** When it last answered, or was asked while it had nothing to answer. */
  heardAtMs: number;
  failedAtMs: number;
  /** The number of the latest request that `askAny` gave it. */
  lastAsked: number;
}

/** One connection per broker for requests that are answered at once: they never wait behind a fetch or a produce. */
export class ControlConnections {
  readonly #settings: ClusterSettings;
  readonly #lifetime: Lifetime;
  readonly #peers = new Map<string, Peer>();
  #askedCount = 0;

  constructor(settings: ClusterSettings, lifetime: Lifetime) {
    this.#settings = settings;
    this.#lifetime = lifetime;
  }

  async ask<T>(address: Address, question: Question<T>): Promise<T> {
    const { clock, reachability } = this.#settings;
    const peer = this.#peer(address);
    if (peer.unanswered++ === 0) peer.heardAtMs = clock.monotonicMs();
    try {
      const answer = await question(await this.#lifetime.sharedConnection(address));
      peer.heardAtMs = clock.monotonicMs();
      return answer;
    } catch (cause) {
      const error = asKafkaError(cause);
      peer.failedAtMs = clock.monotonicMs();
      if (!this.#lifetime.isClosed) reachability.noteRetry(error);
      throw error;
    } finally {
      peer.unanswered--;
    }
  }

  /**
   * Resolves with the first answer, and rejects once every broker has failed. A silent broker costs
   * `HEDGE_MS` at most. The broker that was asked longest ago comes first, so that the stale metadata of one that
   * lags is soon replaced.
   * A denial is reported before any other failure, and the broker that gave it is not asked again.
   */
  askAny<T>(addresses: readonly Address[], question: Question<T>): Promise<T> {
    if (this.#lifetime.isClosed) return Promise.reject(clientClosed());
    return new Promise((resolve, reject) => {
      const untried = this.#rank(addresses);
      const failed: Address[] = [];
      let pending = 0;
      let hedge: Timer | undefined;
      let denial: { readonly error: KafkaError; readonly grace: Timer } | undefined;
      let isOver = false;
      const finish = (settle: () => void): void => {
        isOver = true;
        hedge?.cancel();
        denial?.grace.cancel();
        forget();
        settle();
      };
      const succeed = (answer: T): void => finish(() => resolve(answer));
      const fail = (error: KafkaError): void => finish(() => reject(error));
      const askNext = (): void => {
        hedge?.cancel();
        hedge = this.#settings.clock.schedule(HEDGE_MS, askNext);
        // While a silent broker keeps the question open, one that was down may come back.
        const address = untried.shift() ?? failed.shift();
        if (address === undefined) return;
        pending++;
        this.#peer(address).lastAsked = ++this.#askedCount;
        this.ask(address, question).then(succeed, (cause: unknown) => {
          pending--;
          if (isOver) return;
          const error = asKafkaError(cause);
          if (!isDenial(error)) failed.push(address);
          else denial ??= { error, grace: this.#settings.clock.schedule(DENIAL_GRACE_MS, () => fail(error)) };
          if (untried.length > 0) askNext();
          else if (pending === 0) fail(denial?.error ?? error);
        });
      };
      const forget = this.#lifetime.onClose(() => fail(clientClosed()));
      askNext();
    });
  }

  #rank(addresses: readonly Address[]): Address[] {
    const nowMs = this.#settings.clock.monotonicMs();
    const suspicion = ({ unanswered, heardAtMs, failedAtMs }: Peer): number => {
      if (unanswered > 0 && nowMs - heardAtMs >= HEDGE_MS / 2) return 2;
      return nowMs - failedAtMs < SUSPECT_MS ? 1 : 0;
    };
    return [...new Map(addresses.map((address) => [this.#peer(address), address]))]
      .sort(([a], [b]) => suspicion(a) - suspicion(b) || a.lastAsked - b.lastAsked)
      .map(([, address]) => address);
  }

  #peer(address: Address): Peer {
    const key = formatAddress(address);
    let peer = this.#peers.get(key);
    if (peer === undefined) {
      peer = { unanswered: 0, heardAtMs: 0, failedAtMs: -Infinity, lastAsked: 0 };
      this.#peers.set(key, peer);
    }
    return peer;
  }
}
