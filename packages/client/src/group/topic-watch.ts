import type { Cluster } from '../cluster/cluster.ts';
import { Lifetime } from '../cluster/lifetime.ts';
import { asKafkaError, isDenial, rethrow } from '../errors.ts';
import type { PartitionCounts } from './assignors.ts';

/** How often a topic that does not exist yet is looked for. */
const MISSING_TOPIC_MS = 500;

/** Leaves out topics that the brokers deny or refuse. Rejects if no broker answers or lets us in. */
export async function countPartitions(cluster: Cluster, topics: readonly string[]): Promise<PartitionCounts> {
  const counts = new Map<string, number>();
  const count = async (name: string): Promise<void> => {
    try {
      counts.set(name, (await cluster.topic(name, { maxAgeMs: 0 })).partitions.length);
    } catch (cause) {
      const error = asKafkaError(cause);
      if (error.retriable || error.code === 'CLIENT_CLOSED') throw error;
      if (isDenial(error) && error.code !== 'TOPIC_AUTHORIZATION_FAILED') throw error;
    }
  };
  await Promise.all(topics.map(count));
  return counts;
}

/**
 * Run by a group's leader, which alone knows every member's topics. Calls `onChange` once if they no
 * longer have the partitions that were shared out. Closing the returned lifetime ends it.
 */
export function watchTopics(
  cluster: Cluster,
  topics: readonly string[],
  assigned: PartitionCounts,
  onChange: () => void,
): Lifetime {
  const lifetime = new Lifetime(cluster.settings);
  const { metadataMaxAgeMs } = cluster.settings;
  const isClosed = (): boolean => lifetime.isClosed;
  const watch = async (): Promise<void> => {
    let hadShrunk = false;
    while (true) {
      const isHurried = hadShrunk || assigned.size < topics.length;
      await lifetime.sleep(Math.min(metadataMaxAgeMs, isHurried ? MISSING_TOPIC_MS : Infinity));
      if (isClosed()) return;
      const counts = await countPartitions(cluster, topics).catch(() => assigned);
      if (isClosed()) return;
      const growth = topics.map((name) => (counts.get(name) ?? 0) - (assigned.get(name) ?? 0));
      const hasShrunk = growth.some((change) => change < 0);
      // One lagging broker can deny that a topic exists, so that takes a second answer.
      if (growth.some((change) => change > 0) || (hasShrunk && hadShrunk)) break;
      hadShrunk = hasShrunk;
    }
    onChange();
  };
  watch().catch(rethrow);
  return lifetime;
}
