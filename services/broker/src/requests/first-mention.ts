import type { PartitionState, TopicState } from '@highwater/metadata';

/**
 * Returns a check that is false for a partition that it has seen before. Skipping those keeps a request's
 * work within the size of the cluster. Partitions that do not exist cost nothing, and always pass.
 */
export function firstMentionCheck(): (topic: TopicState | undefined, index: number) => boolean {
  const seen = new Set<PartitionState>();
  return (topic, index) => {
    const partition = topic?.partitions[index];
    if (partition === undefined) return true;
    if (seen.has(partition)) return false;
    seen.add(partition);
    return true;
  };
}
