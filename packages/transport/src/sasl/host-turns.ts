/**
 * Runs one task at a time, which leaves the rest of the thread pool to the disk, and lets hosts take turns, so that
 * one with many tasks delays another by one of them. A connection has one task at most, which bounds the lines.
 */
export class HostTurns {
  readonly #lastByHost = new Map<string, Promise<unknown>>();
  #last: Promise<unknown> = Promise.resolve();

  async run<T>(host: string, task: () => Promise<T>): Promise<T> {
    const result = (this.#lastByHost.get(host) ?? Promise.resolve()).then(() => {
      const running = this.#last.then(task);
      this.#last = running.catch(() => undefined);
      return running;
    });
    const settled = result.catch(() => undefined);
    this.#lastByHost.set(host, settled);
    await settled;
    if (this.#lastByHost.get(host) === settled) this.#lastByHost.delete(host);
    return result;
  }
}
