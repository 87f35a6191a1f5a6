/** OffsetCommit, versions 2 to 9. It succeeds once the offsets are below the high watermark of their partition. */
import { ErrorCode, OffsetCommit, type RequestOf, type ResponseInit } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { commit, commitError } from '../groups/offsets.ts';
import { splitByRefusal } from '../security/access.ts';
import { refusePartitions } from '../requests/refuse-partitions.ts';
import type { Services } from '../requests/services.ts';

type Topics = ResponseInit<typeof OffsetCommit>['topics'];

const MIN_GROUP_NOT_FOUND_VERSION = 9;

export function offsetCommitHandler(services: Services): Handler {
  return handler(OffsetCommit, async (request, { version, peer }) => {
    const access = services.authorizer.accessOf(peer);
    const denial = access.refusal('READ', 'GROUP', request.groupId);
    const { allowed, refused } = splitByRefusal(
      request.topics,
      ({ name }) => denial ?? access.refusal('READ', 'TOPIC', name),
    );
    const isAllRefused = denial !== undefined || (allowed.length === 0 && refused.length > 0);
    const committed = isAllRefused
      ? []
      : await commitOffsets(services, { ...request, topics: allowed }, version);
    return { topics: [...refused.map(refusePartitions), ...committed] };
  });
}

async function commitOffsets(
  { groups, metadata }: Services,
  request: RequestOf<typeof OffsetCommit>,
  version: number,
): Promise<Topics> {
  const { groupId, generationIdOrMemberEpoch: generationId } = request;
  const refuseAll = (errorCode: number): Topics =>
    request.topics.map(({ name, partitions }) => ({
      name,
      partitions: partitions.map(({ partitionIndex }) => {
        const exists = metadata.cluster.topicsByName.get(name)?.partitions[partitionIndex] !== undefined;
        return { partitionIndex, errorCode: exists ? errorCode : ErrorCode.UNKNOWN_TOPIC_OR_PARTITION };
      }),
    }));
  if (groups.shardOf(groupId)?.acceptsWrites === false) return refuseAll(ErrorCode.COORDINATOR_NOT_AVAILABLE);

  const outcome = await groups.decide<Topics>(groupId, (table, step, answer) => {
    const group = generationId < 0 ? table.getOrCreate(groupId) : table.get(groupId);
    const notFound =
      version >= MIN_GROUP_NOT_FOUND_VERSION ? ErrorCode.GROUP_ID_NOT_FOUND : ErrorCode.ILLEGAL_GENERATION;
    if (group === undefined)
      return answer(refuseAll(generationId < 0 ? ErrorCode.POLICY_VIOLATION : notFound));
    const errorCode = commitError(group, request, step);
    answer(errorCode === undefined ? commit(group, request, step) : refuseAll(errorCode));
  });
  return 'reply' in outcome ? outcome.reply : refuseAll(outcome.errorCode);
}
