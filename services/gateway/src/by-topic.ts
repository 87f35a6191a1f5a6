/** In the given order of topics, and in each of partitions. */
export function byTopic<Item extends { readonly topic: string }>(
  items: readonly Item[],
): Map<string, Item[]> {
  const topics = new Map<string, Item[]>();
  for (const item of items) {
    const own = topics.get(item.topic) ?? [];
    own.push(item);
    topics.set(item.topic, own);
  }
  return topics;
}
