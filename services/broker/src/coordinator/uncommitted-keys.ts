/**
 * The keys that have records above the high watermark. Under any other key, the state is just what is committed.
 * That holds for a new leader too: its log has every committed record, and it notes the rest here as it loads.
 */
export class UncommittedKeys {
  readonly #log: { readonly highWatermark: number };
  /** By key, where its latest batch ends, in the order of those offsets. */
  readonly #endOffsets = new Map<string, number>();

  constructor(log: { readonly highWatermark: number }) {
    this.#log = log;
  }

  /** Takes the keys of one batch. Batches must come in the order of the log. */
  add(keys: readonly string[], endOffset: number): void {
    for (const key of new Set(keys)) {
      this.#endOffsets.delete(key);
      this.#endOffsets.set(key, endOffset);
    }
    for (const key of this.#endOffsets.keys()) {
      if (this.has(key)) break;
      this.#endOffsets.delete(key);
    }
  }

  has(key: string): boolean {
    return (this.#endOffsets.get(key) ?? 0) > this.#log.highWatermark;
  }
}
