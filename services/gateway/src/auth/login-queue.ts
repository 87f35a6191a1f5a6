import { BROKER_TIMEOUT_MS } from '../limits.ts';
import { Problem } from '../problem.ts';
import { LOGINS_AT_ONCE, MAX_LOGINS_IN_PROGRESS } from './limits.ts';

interface Waiter {
  readonly user: string;
  readonly start: () => void;
}

/**
 * Runs a few logins at a time, and one for each user name. That bounds the hashing in the thread pool, and how
 * fast the gateway can fail in the eyes of the brokers, who would then slow down the logins of all its users.
 */
export class LoginQueue {
  readonly #running = new Set<string>();
  readonly #waiting = new Set<Waiter>();

  async run<Result>(user: string, login: () => Promise<Result>): Promise<Result> {
    if (this.#running.size + this.#waiting.size >= MAX_LOGINS_IN_PROGRESS) throw busy();
    await new Promise<void>((resolve, reject) => {
      const timer = setTimeout(() => {
        this.#waiting.delete(waiter);
        reject(busy());
      }, BROKER_TIMEOUT_MS);
      const start = (): void => {
        clearTimeout(timer);
        resolve();
      };
      const waiter = { user, start };
      this.#waiting.add(waiter);
      this.#startNext();
    });
    try {
      return await login();
    } finally {
      this.#running.delete(user);
      this.#startNext();
    }
  }

  #startNext(): void {
    for (const waiter of this.#waiting) {
      if (this.#running.size >= LOGINS_AT_ONCE) return;
      if (this.#running.has(waiter.user)) continue;
      this.#waiting.delete(waiter);
      this.#running.add(waiter.user);
      waiter.start();
    }
  }
}

function busy(): Problem {
  return new Problem('gateway_busy', 'Too many logins are in progress. Try again shortly.');
}
