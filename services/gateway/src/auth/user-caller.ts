import type { ServerResponse } from 'node:http';
import type { Brokers } from '../brokers/brokers.ts';
import type { Traffic } from '../http/traffic.ts';
import { Problem } from '../problem.ts';
import type { Shares } from '../shares.ts';
import type { SharedStore } from '../store/shared-store.ts';
import type { Caller } from './caller.ts';
import { denial, LOGIN, type Need, needKey } from './needs.ts';
import type { Session, Wait } from './session.ts';

/** What all users of one gateway draw on. */
export interface Commons extends Pick<Caller, 'store' | 'traffic'> {
  readonly reads: Shares;
  readonly streams: Shares;
}

/** One request of a user who has logged in. */
export class UserCaller implements Caller, Wait {
  readonly user: string;
  readonly brokers: Brokers;
  readonly traffic: Traffic;
  readonly needs = new Map([[needKey(LOGIN), LOGIN]]);
  readonly #session: Session;
  readonly #commons: Commons;
  #wait: { readonly end: AbortController; readonly places: Shares } | undefined;
  #isOver = false;

  constructor(session: Session, commons: Commons, response: ServerResponse) {
    this.user = session.user;
    this.brokers = session.brokers;
    this.traffic = commons.traffic;
    this.#session = session;
    this.#commons = commons;
    session.beginRequest();
    const { socket } = response.req;
    const end = (): void => {
      socket.off('close', end);
      this.#end();
    };
    if (socket.destroyed) end();
    // A pipelined request hears nothing from its response if the connection closes before its turn.
    else if (response.socket === null) socket.once('close', end);
    response.once('close', end);
  }

  get store(): SharedStore {
    return this.#commons.store.of(this.user);
  }

  async require(needs: readonly Need[] = []): Promise<void> {
    for (const need of needs) this.needs.set(needKey(need), need);
    const [denied] = await this.#session.permissions.findDenied([...this.needs.values()]);
    if (denied !== undefined) throw denial(denied);
  }

  async filter<Item>(items: readonly Item[], needOf: (item: Item) => Need): Promise<readonly Item[]> {
    const denied = new Set((await this.#session.permissions.findDenied(items.map(needOf))).map(needKey));
    return items.filter((item) => !denied.has(needKey(needOf(item))));
  }

  beginRead(response: ServerResponse): AbortSignal {
    return this.#begin(this.#commons.reads, 'reads in progress', () => this.traffic.beginRead(response));
  }

  beginStream(response: ServerResponse): AbortSignal {
    return this.#begin(this.#commons.streams, 'open streams', () => this.traffic.beginStream(response));
  }

  revoke(reason: Problem): void {
    this.#wait?.end.abort(reason);
  }

  #begin(places: Shares, what: string, begin: () => AbortSignal): AbortSignal {
    if (places.roomFor(this.user) < 1) {
      throw new Problem(
        'gateway_busy',
        `This user has a full share of the gateway's ${what}. End some first.`,
      );
    }
    const signal = begin();
    if (signal.aborted || this.#isOver) return AbortSignal.abort();
    const end = new AbortController();
    signal.addEventListener('abort', () => end.abort());
    places.add(this.user, 1);
    this.#wait = { end, places };
    this.#session.watch(this);
    return end.signal;
  }

  #end(): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#session.endRequest();
    this.#session.unwatch(this);
    this.#wait?.places.add(this.user, -1);
  }
}
