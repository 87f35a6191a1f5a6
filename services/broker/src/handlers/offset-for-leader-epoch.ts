/** OffsetForLeaderEpoch, versions 2 to 4. Consumers ask it after a change of leader, to notice truncation (KIP-320). */
import { OffsetForLeaderEpoch } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import type { Services } from '../requests/services.ts';

export function offsetForLeaderEpochHandler({ metadata, replicas, authorizer }: Services): Handler {
  return handler(OffsetForLeaderEpoch, (request, { peer }) => ({
    topics: request.topics.map(({ topic: name, partitions }) => ({
      topic: name,
      partitions: partitions.map(({ partition, currentLeaderEpoch, leaderEpoch }) => {
        const denial = authorizer.accessOf(peer).refusal('DESCRIBE', 'TOPIC', name);
        if (denial !== undefined) return { partition, ...denial };
        const leadership = replicas.leadershipOf(
          metadata.cluster.topicsByName.get(name),
          partition,
          currentLeaderEpoch,
        );
        if (typeof leadership === 'number') return { partition, errorCode: leadership };
        return {
          partition,
          ...(leaderEpoch < 0 ? undefined : leadership.log.endOffsetForEpoch(leaderEpoch)),
        };
      }),
    })),
  }));
}
