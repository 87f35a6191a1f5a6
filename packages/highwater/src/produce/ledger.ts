import type { KafkaError, SendOutcome } from '@highwater/client';
import { LineSet } from './line-set.ts';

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
