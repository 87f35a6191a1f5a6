import type { KafkaError, ProducerRecord, SendOutcome } from '@highwater/client';
import { LineSet } from './line-set.ts';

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

/** Knows which lines need not be sent again. It must hear of lines in their order. */
export class Ledger {
  /** Stored, or sent at acks=0. */
  recordCount = 0;
  readonly partitions = new Set<number>();
  /** Their records may be stored, now or soon. */
  readonly unknown = new LineSet();
  firstFailure: { readonly line: number; readonly error: KafkaError } | undefined;
  readonly #done = new LineSet();
  /** Every line from here to the last that was heard of is stored, blank or skipped. */
  #runStart = 1;

  /** `lines` has the line of each outcome. */
  enter(lines: readonly number[], outcomes: readonly SendOutcome[]): void {
    let partition: number | undefined;
    for (const [index, outcome] of outcomes.entries()) {
      if (outcome.status === 'stored' || outcome.status === 'sent') {
        this.recordCount++;
        if (outcome.partition !== partition) this.partitions.add((partition = outcome.partition));
        continue;
      }
      const line = lines[index] ?? 0;
      this.firstFailure ??= { line, error: outcome.error };
      if (outcome.status === 'unknown') this.unknown.add(line);
      this.#done.add(this.#runStart, line - 1);
      this.#runStart = line + 1;
    }
  }

  /** The lines up to `lastLine` that are stored, or were never meant to be. */
  doneUpTo(lastLine: number): LineSet {
    const run = new LineSet();
    run.add(this.#runStart, lastLine);
    return this.#done.union(run);
  }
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
