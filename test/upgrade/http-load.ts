import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished } from 'vitest';
import { numbers } from '../cluster/support.ts';
import { Http } from '../stored/callers.ts';

const POST_INTERVAL_MS = 50;

/** Counts upwards into a topic of one partition through a gateway. It never retries, and no request may fail. */
export class HttpLoad {
  readonly #topic: string;
  readonly #running: Promise<void>;
  #http: Http;
  #request: Promise<unknown> = Promise.resolve();
  #count = 0;
  #isStopped = false;

  constructor(url: string, topic: string) {
    this.#http = new Http(url);
    this.#topic = topic;
    this.#running = this.#post();
    // `verify` reports a failure.
    this.#running.catch(() => undefined);
    onTestFinished(() => void (this.#isStopped = true));
  }

  /** Does what a load balancer does before a gateway stops: resolves once the earlier one has no request left. */
  async moveTo(url: string): Promise<void> {
    this.#http = new Http(url);
    await this.#request;
  }

  async verify(): Promise<void> {
    this.#isStopped = true;
    await this.#running;
    expect(await this.#http.readAll(this.#topic)).toMatchObject(
      numbers(this.#count).map((value) => ({ value })),
    );
  }

  async #post(): Promise<void> {
    for (; !this.#isStopped; this.#count++) {
      const key = { 'idempotency-key': `load-${this.#count}` };
      this.#request = this.#http.call(
        `/v1/topics/${this.#topic}/records`,
        [{ value: String(this.#count) }],
        key,
      );
      expect(await this.#request).toMatchObject({ records: [{ offset: this.#count }] });
      await sleep(POST_INTERVAL_MS);
    }
  }
}
