import type { ProducerRecord, SendOutcome } from '@highwater/client';
import { Ledger } from './ledger.ts';

/**
 * How far reading may run ahead of the oldest record that is unanswered. That bounds memory, and also how many
 * lines a failure can leave in doubt.
 */
export const MAX_UNANSWERED_RECORDS = 16_384;
export const MAX_UNANSWERED_BYTES = 8 * 1024 * 1024;

/** Lines that go in one call. */
export interface LineBatch {
  readonly records: ProducerRecord[];
  readonly lines: number[];
  sizeBytes: number;
}

/** Sends batches of lines, several at a time, and enters their outcomes in the order of the input. */
export class SendWindow {
  readonly ledger = new Ledger();
  readonly #onEntered: () => void;
  /** Oldest first. Each resolves once it has been entered, and has left this set. */
  readonly #unanswered = new Set<Promise<void>>();
  #latest: Promise<void> = Promise.resolve();
  #recordCount = 0;
  #sizeBytes = 0;

  constructor(onEntered: () => void) {
    this.#onEntered = onEntered;
  }

  add({ lines, sizeBytes }: LineBatch, outcomes: Promise<SendOutcome[]>): void {
    this.#recordCount += lines.length;
    this.#sizeBytes += sizeBytes;
    const entered: Promise<void> = Promise.all([outcomes, this.#latest]).then(([answered]) => {
      this.ledger.enter(lines, answered);
      this.#recordCount -= lines.length;
      this.#sizeBytes -= sizeBytes;
      this.#unanswered.delete(entered);
      this.#onEntered();
    });
    this.#unanswered.add(entered);
    this.#latest = entered;
  }

  async waitForRoom(): Promise<void> {
    while (this.#recordCount >= MAX_UNANSWERED_RECORDS || this.#sizeBytes >= MAX_UNANSWERED_BYTES) {
      const [oldest] = this.#unanswered;
      await oldest;
    }
  }

  async drain(): Promise<void> {
    await this.#latest;
  }
}
