import type { AbortedTransaction } from '../log.ts';
import { baseOffset, producerId } from '../records/index.ts';

/** The aborted transactions of this many offsets are in memory at a time. */
const WINDOW_OFFSETS = 16_384;

export type AbortSearch = (fromOffset: number, endOffset: number) => Promise<AbortedTransaction[]>;

/** Tells which transactional batches of one walk through a log were aborted. Ask it in the order of the offsets. */
export class AbortedBatches {
  readonly #search: AbortSearch;
  readonly #endOffset: number;
  /** By producer id, latest first, so that those which have been passed can be popped. */
  readonly #window = new Map<number, AbortedTransaction[]>();
  #windowEndOffset = 0;

  /** `endOffset` is where the walk ends, which must not be above the last stable offset. */
  constructor(search: AbortSearch, endOffset: number) {
    this.#search = search;
    this.#endOffset = endOffset;
  }

  async has(batch: Buffer): Promise<boolean> {
    const offset = baseOffset(batch);
    if (offset >= this.#windowEndOffset) await this.#moveWindowTo(offset);
    const aborted = this.#window.get(producerId(batch)) ?? [];
    while ((aborted.at(-1)?.lastOffset ?? Infinity) < offset) aborted.pop();
    return (aborted.at(-1)?.firstOffset ?? Infinity) <= offset;
  }

  async #moveWindowTo(offset: number): Promise<void> {
    this.#windowEndOffset = Math.min(offset + WINDOW_OFFSETS, this.#endOffset);
    this.#window.clear();
    for (const aborted of (await this.#search(offset, this.#windowEndOffset)).reverse()) {
      const ofProducer = this.#window.get(aborted.producerId);
      if (ofProducer) ofProducer.push(aborted);
      else this.#window.set(aborted.producerId, [aborted]);
    }
  }
}
