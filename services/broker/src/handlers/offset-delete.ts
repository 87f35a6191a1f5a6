/** OffsetDelete, version 0. */
import { ErrorCode, OffsetDelete, type ResponseInit } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { fitsOneBatch, storeOffset } from '../groups/offsets.ts';
import { splitByRefusal } from '../security/access.ts';
import { refusePartitions } from '../requests/refuse-partitions.ts';
import type { Services } from '../requests/services.ts';

export function offsetDeleteHandler({ groups, authorizer }: Services): Handler {
  return handler(OffsetDelete, async ({ groupId, topics }, { peer }) => {
    const access = authorizer.accessOf(peer);
    const denial = access.refusal('DELETE', 'GROUP', groupId);
    if (denial !== undefined) return { ...denial, topics: [] };
    const { allowed, refused } = splitByRefusal(topics, ({ name }) => access.refusal('READ', 'TOPIC', name));
    if (groupId === '') return { errorCode: ErrorCode.INVALID_GROUP_ID, topics: [] };
    const outcome = await groups.decide<ResponseInit<typeof OffsetDelete>>(groupId, (table, step, answer) => {
      const group = table.get(groupId);
      const subscribed = group?.subscribedTopics();
      if (group === undefined) return answer({ errorCode: ErrorCode.GROUP_ID_NOT_FOUND, topics: [] });
      if (subscribed === undefined) return answer({ errorCode: ErrorCode.NON_EMPTY_GROUP, topics: [] });
      const offsets = allowed.flatMap(({ name, partitions }) =>
        partitions.map(() => ({ topic: name, metadata: null })),
      );
      if (!fitsOneBatch(group, offsets, step))
        return answer({ errorCode: ErrorCode.RECORD_LIST_TOO_LARGE, topics: [] });
      const deleteOne = (topic: string, index: number): number => {
        if (step.cluster.topicsByName.get(topic)?.partitions[index] === undefined)
          return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION;
        if (subscribed.has(topic)) return ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC;
        storeOffset(group, topic, index, null, step);
        return ErrorCode.NONE;
      };
      const deleted = allowed.map(({ name, partitions }) => ({
        name,
        partitions: partitions.map(({ partitionIndex }) => ({
          partitionIndex,
          errorCode: deleteOne(name, partitionIndex),
        })),
      }));
      answer({ topics: [...refused.map(refusePartitions), ...deleted] });
    });
    return 'reply' in outcome ? outcome.reply : { ...outcome, topics: [] };
  });
}
