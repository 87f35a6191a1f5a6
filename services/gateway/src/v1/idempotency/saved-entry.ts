import type { Stored } from '../../store/backend.ts';
import type { SharedStore } from '../../store/shared-store.ts';
import { decodeEntry, encodeEntry, type Entry } from './entry.ts';

export type EntryStore = Pick<SharedStore, 'get' | 'swap'>;

/** One request's view of the entry under its key. */
export class SavedEntry {
  readonly #store: EntryStore;
  readonly #name: string;
  readonly #nowMs: () => number;
  #stored: Stored | undefined;

  constructor(store: EntryStore, name: string, nowMs: () => number) {
    this.#store = store;
    this.#name = name;
    this.#nowMs = nowMs;
  }

  /** As last read or written. */
  get seen(): Entry | undefined {
    return this.#stored && decodeEntry(this.#stored.text);
  }

  async read(): Promise<void> {
    this.#stored = await this.#store.get('idempotency', this.#name);
  }

  /** Replaces what was seen, or deletes it. If another request came first, reads its entry and returns false. */
  async tryWrite(entry: Entry | undefined): Promise<boolean> {
    const write = {
      text: entry && encodeEntry(entry),
      ttlMs: (entry?.plan.expiresAtMs ?? 0) - this.#nowMs(),
    };
    const written = await this.#store.swap('idempotency', this.#name, this.#stored, write);
    if (written === false) await this.read();
    else this.#stored = written;
    return written !== false;
  }
}
