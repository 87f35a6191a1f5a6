import { groupBy, type TopicPartition } from '@highwater/client';

/** Keeps the given order, both of the topics and within each. */
export function byTopic<Item extends Pick<TopicPartition, 'topic'>>(
  items: readonly Item[],
): Map<string, Item[]> {
  return groupBy(items, ({ topic }) => topic);
}
