import type { TopicPartition } from './types.ts';

export function partitionKey({ topic, partition }: TopicPartition): string {
  return `${topic}/${partition}`;
}

/** Groups items as the protocol does, by topic and in order of first appearance. */
export function byTopic<Item extends { readonly topic: string }, Entry>(
  items: Iterable<Item>,
  entryOf: (item: Item) => Entry,
): { name: string; partitions: Entry[] }[] {
  const topics = new Map<string, { name: string; partitions: Entry[] }>();
  for (const item of items) {
    const topic = topics.get(item.topic) ?? { name: item.topic, partitions: [] };
    topics.set(item.topic, topic);
    topic.partitions.push(entryOf(item));
  }
  return [...topics.values()];
}

export function comparePartitions(a: TopicPartition, b: TopicPartition): number {
  if (a.topic === b.topic) return a.partition - b.partition;
  return a.topic < b.topic ? -1 : 1;
}
