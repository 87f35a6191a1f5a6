import type { ServerResponse } from 'node:http';
import type { Brokers } from '../brokers/brokers.ts';
import type { Traffic } from '../http/traffic.ts';
import { loginRequired } from '../problem.ts';
import type { SharedStore } from '../store/shared-store.ts';
import type { Caller } from './caller.ts';
import type { LoginRequirement } from './login-requirement.ts';

/**
 * The caller of every request while authentication is off. Its waiting reads need no revoking: each has a fetch at a
 * broker, which ends it as soon as logins are required.
 */
export class AnonymousCaller implements Caller {
  readonly user = null;
  readonly brokers: Brokers;
  readonly store: SharedStore;
  readonly traffic: Traffic;
  readonly #requirement: LoginRequirement;

  constructor(parts: Pick<Caller, 'brokers' | 'store' | 'traffic'>, requirement: LoginRequirement) {
    this.brokers = parts.brokers;
    this.store = parts.store;
    this.traffic = parts.traffic;
    this.#requirement = requirement;
  }

  async require(): Promise<void> {
    if (this.#requirement.current() ?? (await this.#requirement.ask())) throw loginRequired();
  }

  async filter<Item>(items: readonly Item[]): Promise<readonly Item[]> {
    await this.require();
    return items;
  }

  beginRead(response: ServerResponse): AbortSignal {
    return this.traffic.beginRead(response);
  }

  beginStream(response: ServerResponse): AbortSignal {
    return this.traffic.beginStream(response);
  }
}
