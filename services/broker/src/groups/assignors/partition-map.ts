import { compareText, type Partitions } from './assignor.ts';

/** A map whose keys are partitions. */
export class PartitionMap<Value> {
  readonly #topics = new Map<string, Map<number, Value>>();

  static of(list: Partitions): PartitionMap<true> {
    const map = new PartitionMap<true>();
    for (const [topicId, partition] of eachPartition(list)) map.set(topicId, partition, true);
    return map;
  }

  get(topicId: string, partition: number): Value | undefined {
    return this.#topics.get(topicId)?.get(partition);
  }

  has(topicId: string, partition: number): boolean {
    return this.get(topicId, partition) !== undefined;
  }

  set(topicId: string, partition: number, value: Value): void {
    const partitions = this.#topics.get(topicId) ?? new Map<number, Value>();
    this.#topics.set(topicId, partitions.set(partition, value));
  }

  delete(topicId: string, partition: number): void {
    const partitions = this.#topics.get(topicId);
    partitions?.delete(partition);
    if (partitions?.size === 0) this.#topics.delete(topicId);
  }

  /** The keys, in order. */
  toList(): { topicId: string; partitions: number[] }[] {
    return [...this.#topics]
      .sort(([a], [b]) => compareText(a, b))
      .map(([topicId, partitions]) => ({
        topicId,
        partitions: [...partitions.keys()].sort((a, b) => a - b),
      }));
  }
}

export function* eachPartition(list: Partitions): Generator<[topicId: string, partition: number]> {
  for (const { topicId, partitions } of list) for (const partition of partitions) yield [topicId, partition];
}

/** It keeps their order, and leaves out a topic that is left with no partition. */
export function filterPartitions(
  list: Partitions,
  isKept: (topicId: string, partition: number) => boolean,
): Partitions {
  return list
    .map(({ topicId, partitions }) => ({
      topicId,
      partitions: partitions.filter((each) => isKept(topicId, each)),
    }))
    .filter(({ partitions }) => partitions.length > 0);
}

export function countPartitions(list: Partitions): number {
  return list.reduce((sum, { partitions }) => sum + partitions.length, 0);
}

/** Neither may name a partition twice. */
export function samePartitions(a: Partitions, b: Partitions): boolean {
  if (countPartitions(a) !== countPartitions(b)) return false;
  const inA = PartitionMap.of(a);
  return b.every(({ topicId, partitions }) => partitions.every((partition) => inA.has(topicId, partition)));
}
