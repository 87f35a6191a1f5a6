import type { Flag } from './anomalies.ts';
import type { PartitionHistory, Read, Send } from './history.ts';

export interface Ack {
  readonly send: Send;
  readonly offset: number;
  readonly atMs: number;
}

/** One partition as acknowledgements and reads together reveal it. Where they disagree, the first sighting stands. */
export class ObservedLog {
  readonly #valueAt = new Map<number, string>();
  readonly #offsetOf = new Map<string, number>();
  readonly #conflicts = new Set<string>();
  readonly #offsets: Float64Array;
  readonly #flag: Flag;

  constructor(acks: readonly Ack[], history: PartitionHistory, flag: Flag) {
    this.#flag = flag;
    for (const { send, offset } of acks) this.#observe(offset, send.value);
    for (const { records } of readsOf(history)) {
      for (const { offset, value } of records) this.#observe(offset, value);
    }
    this.#offsets = Float64Array.from(this.#valueAt.keys()).sort();
  }

  offsetOf(value: string): number | undefined {
    return this.#offsetOf.get(value);
  }

  /** The lowest offset in [from, to) that is known to hold a record. A gap alone is no error. */
  firstKnown(from: number, to: number): number | undefined {
    if (from >= to) return undefined;
    let low = 0;
    let high = this.#offsets.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#offsets[middle] ?? Infinity) < from) low = middle + 1;
      else high = middle;
    }
    const offset = this.#offsets[low];
    return offset !== undefined && offset < to ? offset : undefined;
  }

  #observe(offset: number, value: string): void {
    const knownValue = this.#valueAt.get(offset);
    if (knownValue === value) return;
    const knownOffset = this.#offsetOf.get(value);
    if (knownValue === undefined) this.#valueAt.set(offset, value);
    if (knownOffset === undefined) this.#offsetOf.set(value, offset);
    if (knownValue === undefined && knownOffset === undefined) return;

    const sighting = `${offset} ${value}`;
    if (this.#conflicts.has(sighting)) return;
    this.#conflicts.add(sighting);
    if (knownValue !== undefined) {
      this.#flag('inconsistent-offsets', `offset ${offset} held both ${knownValue} and ${value}`);
    }
    if (knownOffset !== undefined && knownOffset !== offset) {
      this.#flag('duplicate', `${value} was at both offset ${knownOffset} and offset ${offset}`);
    }
  }
}

/** Every poll, then the final read. */
export function* readsOf(history: PartitionHistory): Generator<Read> {
  for (const step of history.steps) if (step.type === 'poll') yield step;
  if (history.finalRead !== undefined) yield { records: history.finalRead, commitRequestCount: Infinity };
}
