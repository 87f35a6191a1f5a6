import type { Consumer, ConsumerRecord } from '@highwater/client';

/** Ends each partition where it ended at the start, however much is produced meanwhile. */
export class EndOffsets {
  readonly #consumer: Consumer;
  readonly #ends: ReadonlyMap<number, number>;

  /** A partition without an end is newer than the start, so none of its records count. */
  constructor(consumer: Consumer, ends: ReadonlyMap<number, number>) {
    this.#consumer = consumer;
    this.#ends = ends;
  }

  get partitionCount(): number {
    return this.#ends.size;
  }

  /** Drops the records past the end offsets, and seeks their partitions back, so that a group commits none of them. */
  async trim(records: ConsumerRecord[]): Promise<ConsumerRecord[]> {
    const isBefore = ({ partition, offset }: ConsumerRecord): boolean => offset < this.#endOf(partition);
    if (records.every(isBefore)) return records;
    const stopped = new Set<number>();
    for (const record of records) {
      const { topic, partition, offset } = record;
      if (isBefore(record) || stopped.has(partition)) continue;
      stopped.add(partition);
      this.#consumer.pause([{ topic, partition }]);
      await this.#consumer.seek({ topic, partition }, offset);
    }
    return records.filter(isBefore);
  }

  /** For the assigned partitions that have not reached their end, how many offsets are left. */
  remaining(): Map<number, number> {
    const left = new Map<number, number>();
    for (const at of this.#consumer.assignment()) {
      const count = this.#endOf(at.partition) - this.#consumer.position(at).offset;
      if (count > 0) left.set(at.partition, count);
    }
    return left;
  }

  #endOf(partition: number): number {
    return this.#ends.get(partition) ?? 0;
  }
}
