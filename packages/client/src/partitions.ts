import type { TopicPartition } from './types.ts';

export function partitionKey({ topic, partition }: TopicPartition): string {
  return `${topic}/${partition}`;
}

type Some<Item> = [Item, ...Item[]];

/** Like `Map.groupBy`, which Node 20 lacks. */
export function groupBy<Item, Key>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Some<Item>> {
  const groups = new Map<Key, Some<Item>>();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.get(key)?.push(item) === undefined) groups.set(key, [item]);
  }
  return groups;
}

/** Groups items as the protocol does, by topic and in order of first appearance. */
export function byTopic<Item extends { readonly topic: string }, Entry>(
  items: Iterable<Item>,
  entryOf: (item: Item) => Entry,
): { name: string; partitions: Entry[] }[] {
  return [...groupBy(items, ({ topic }) => topic)].map(([name, own]) => ({
    name,
    partitions: own.map((item) => entryOf(item)),
  }));
}

export function comparePartitions(a: TopicPartition, b: TopicPartition): number {
  if (a.topic === b.topic) return a.partition - b.partition;
  return a.topic < b.topic ? -1 : 1;
}
