import type { Log } from '@highwater/log-engine';
import type { TransactionLedger } from './transaction-ledger.ts';

/**
 * What one partition has ever committed, kept outside the cluster. A record is known by its offset and leader
 * epoch: only one leader writes in an epoch, which is checked too, so equal pairs mean equal records.
 */
export class Ledger {
  /** By offset. */
  readonly #epochs: (number | undefined)[] = [];
  /** The log that led in each epoch. */
  readonly leaders = new Map<number, { readonly brokerId: number; readonly log: Log }>();
  readonly transactions: TransactionLedger;

  constructor(transactions: TransactionLedger) {
    this.transactions = transactions;
  }

  get endOffset(): number {
    return this.#epochs.length;
  }

  /** Takes what a leader has newly committed. Returns what is wrong with a marker among it, if anything is. */
  extend(log: Log): string | undefined {
    let problem: string | undefined;
    for (let offset = this.endOffset; offset < log.highWatermark; offset++) {
      const epoch = offset < log.logStartOffset ? undefined : log.epochOfOffset(offset);
      this.#epochs.push(epoch);
      problem = this.transactions.onCommitted(offset, epoch) ?? problem;
    }
    return problem;
  }

  /** How `log` differs from what was committed in a range of offsets, or undefined if it does not. */
  difference(log: Log, fromOffset: number, toOffset: number): string | undefined {
    if (toOffset > log.logEndOffset)
      return `it ends at ${log.logEndOffset}, and ${toOffset} records are committed`;
    for (let offset = Math.max(fromOffset, log.logStartOffset); offset < toOffset; offset++) {
      const [found, committed] = [log.epochOfOffset(offset), this.#epochs[offset]];
      if (committed !== undefined && found !== committed)
        return `offset ${offset} is of epoch ${found ?? 'none'}, and one of epoch ${committed} was committed`;
    }
    return undefined;
  }
}
