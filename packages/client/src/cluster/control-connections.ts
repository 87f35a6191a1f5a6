import type { Timer } from '@highwater/runtime/core';
import { type Address, type ClientConnection, formatAddress } from '@highwater/transport';
import { asKafkaError, clientClosed, isDenial, type KafkaError } from '../errors.ts';
import type { Scope } from './scope.ts';
import type { ClusterSettings } from './settings.ts';

/** How long one broker may stay silent before the next is asked as well. */
const HEDGE_MS = 200;
/** How long a broker that failed is asked last. */
const SUSPECT_MS = 2000;
/** Once one broker has denied this client, how long the silent ones get to let it in. */
const DENIAL_GRACE_MS = 2000;

export type Question<T> = (connection: ClientConnection) => Promise<T>;

interface Peer {
  connection: Promise<ClientConnection> | undefined;
  unanswered: number;
  /** When it last answered, or was asked after a time of rest. */
  heardAtMs: number;
  failedAtMs: number;
  turn: number;
}

/** One connection per broker for requests that are answered at once: nothing here waits behind data. */
export class ControlConnections {
  readonly #settings: ClusterSettings;
  readonly #scope: Scope;
  readonly #peers = new Map<string, Peer>();
  #turns = 0;

  constructor(settings: ClusterSettings, scope: Scope) {
    this.#settings = settings;
    this.#scope = scope;
  }

  async ask<T>(address: Address, question: Question<T>): Promise<T> {
    const { clock, contact } = this.#settings;
    const peer = this.#peer(address);
    if (peer.unanswered++ === 0) peer.heardAtMs = clock.monotonicMs();
    try {
      const answer = await question(await this.#connection(peer, address));
      peer.heardAtMs = clock.monotonicMs();
      return answer;
    } catch (cause) {
      const error = asKafkaError(cause);
      peer.failedAtMs = clock.monotonicMs();
      if (!this.#scope.isClosed) contact.noteRetry(error);
      throw error;
    } finally {
      peer.unanswered--;
    }
  }

  /**
   * Resolves with the first answer, and rejects once every broker has failed. A silent broker costs
   * `HEDGE_MS` at most. Brokers take turns, so one that lags behind the cluster is not believed for long.
   * A denial is reported before any other failure, and the broker that gave it is not asked again.
   */
  askAny<T>(addresses: readonly Address[], question: Question<T>): Promise<T> {
    if (this.#scope.isClosed) return Promise.reject(clientClosed());
    return new Promise((resolve, reject) => {
      const untried = this.#rank(addresses);
      const failed: Address[] = [];
      let pending = 0;
      let hedge: Timer | undefined;
      let denial: { readonly error: KafkaError; readonly grace: Timer } | undefined;
      let isOver = false;
      const finish = (): void => {
        isOver = true;
        hedge?.cancel();
        denial?.grace.cancel();
        forget();
      };
      const succeed = (answer: T): void => {
        finish();
        resolve(answer);
      };
      const fail = (error: KafkaError): void => {
        finish();
        reject(error);
      };
      const askNext = (): void => {
        hedge?.cancel();
        hedge = this.#settings.clock.schedule(HEDGE_MS, askNext);
        // While a silent broker keeps the question open, one that was down may come back.
        const address = untried.shift() ?? failed.shift();
        if (address === undefined) return;
        pending++;
        this.#peer(address).turn = ++this.#turns;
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
      const forget = this.#scope.onClose(() => fail(clientClosed()));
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
      .sort(([a], [b]) => suspicion(a) - suspicion(b) || a.turn - b.turn)
      .map(([, address]) => address);
  }

  #peer(address: Address): Peer {
    const key = formatAddress(address);
    let peer = this.#peers.get(key);
    if (peer === undefined) {
      peer = { connection: undefined, unanswered: 0, heardAtMs: 0, failedAtMs: -Infinity, turn: 0 };
      this.#peers.set(key, peer);
    }
    return peer;
  }

  #connection(peer: Peer, address: Address): Promise<ClientConnection> {
    const drop = (): void => {
      peer.connection = undefined;
    };
    peer.connection ??= this.#scope.connect(address, drop).catch((error: unknown) => {
      drop();
      throw error;
    });
    return peer.connection;
  }
}
