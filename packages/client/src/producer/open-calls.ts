interface Flush {
  /** It waits for the calls numbered up to this. */
  readonly lastCall: number;
  openCalls: number;
  readonly resolve: () => void;
}

/** Counts a producer's calls, so that a flush waits for the earlier ones and for no later one. */
export class OpenCalls {
  readonly #flushes = new Set<Flush>();
  readonly #onFlushing: (isFlushing: boolean) => void;
  #calls = 0;
  #openCalls = 0;

  /** `onFlushing` is told when a flush starts to wait, and when the last one stops. */
  constructor(onFlushing: (isFlushing: boolean) => void) {
    this.#onFlushing = onFlushing;
  }

  /** Returns the number to end the call with. */
  begin(): number {
    this.#openCalls++;
    return ++this.#calls;
  }

  end(number: number): void {
    this.#openCalls--;
    if (this.#flushes.size === 0) return;
    for (const flush of this.#flushes) {
      if (number > flush.lastCall || --flush.openCalls > 0) continue;
      this.#flushes.delete(flush);
      flush.resolve();
    }
    if (this.#flushes.size === 0) this.#onFlushing(false);
  }

  flush(): Promise<void> {
    if (this.#openCalls === 0) return Promise.resolve();
    return new Promise((resolve) => {
      this.#flushes.add({ lastCall: this.#calls, openCalls: this.#openCalls, resolve });
      this.#onFlushing(true);
    });
  }
}
