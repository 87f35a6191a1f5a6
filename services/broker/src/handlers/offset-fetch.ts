/** OffsetFetch, versions 1 to 9. A new coordinator gives an error that clients retry, and never an older offset. */
import type { ClusterView } from '@highwater/metadata';
import { ErrorCode, OffsetFetch, type RequestOf, type ResponseInit } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import type { GroupDecide } from '../groups/decisions.ts';
import { type GroupOffsets, isCurrent } from '../groups/offsets/offsets.ts';
import { offsetsOf, pendingOf } from '../groups/state.ts';
import { type Access, splitByRefusal } from '../security/access.ts';
import { mapInRounds } from '../requests/in-rounds.ts';
import type { Services } from '../requests/services.ts';

type Wanted = Pick<RequestOf<typeof OffsetFetch>, 'groupId' | 'topics' | 'requireStable'>;
type WantedTopic = NonNullable<Wanted['topics']>[number];
type Found = NonNullable<ResponseInit<typeof OffsetFetch>['groups']>[number];
type FoundTopic = Found['topics'][number];

const MIN_GROUP_ERROR_VERSION = 2;
const MIN_BATCH_VERSION = 8;
const NO_OFFSET = { committedOffset: -1, metadata: '' };

export function offsetFetchHandler(services: Services): Handler {
  return handler(OffsetFetch, async (request, { version, peer }) => {
    const access = services.authorizer.accessOf(peer);
    if (version >= MIN_BATCH_VERSION) {
      // Asking for all of a group's offsets again and again must not multiply the response.
      const wanted = [...new Map(request.groups.map((group) => [group.groupId, group])).values()];
      return {
        groups: await mapInRounds(services.clock, wanted, (one) =>
          fetchOffsets(services, access, { ...one, requireStable: request.requireStable }),
        ),
      };
    }
    const { errorCode = ErrorCode.NONE, topics } = await fetchOffsets(services, access, request);
    if (errorCode === ErrorCode.NONE || version >= MIN_GROUP_ERROR_VERSION) return { errorCode, topics };
    return { topics: request.topics?.map((topic) => refusedTopic({ ...topic, errorCode })) };
  });
}

async function fetchOffsets(
  { groups }: Services,
  access: Access,
  { groupId, topics, requireStable }: Wanted,
): Promise<Found> {
  const denial = access.refusal('DESCRIBE', 'GROUP', groupId);
  if (denial !== undefined) return { groupId, topics: [], ...denial };
  const { allowed, refused } = splitByRefusal(topics ?? [], ({ name }) =>
    access.refusal('DESCRIBE', 'TOPIC', name),
  );
  const outcome = await groups.decide(find, { groupId, topics: topics && allowed, requireStable }, [
    'offset',
  ]);
  if ('errorCode' in outcome) return { groupId, topics: [], ...outcome };
  const shown = outcome.reply.filter(({ name }) => topics !== null || access.may('DESCRIBE', 'TOPIC', name));
  return { groupId, topics: [...shown, ...refused.map(refusedTopic)] };
}

function refusedTopic({
  name,
  partitionIndexes,
  errorCode,
}: WantedTopic & { errorCode: number }): FoundTopic {
  const partitions = partitionIndexes.map((partitionIndex) => ({ partitionIndex, ...NO_OFFSET, errorCode }));
  return { name, partitions };
}

const find: GroupDecide<Wanted, FoundTopic[]> = (state, { groupId, topics, requireStable }, { cluster }) => {
  const offsets = offsetsOf(state, groupId);
  const pending = pendingOf(state, groupId);
  // An offset can carry 4 KiB, so it is given once however often its topic is named.
  const given = new Set<unknown>();
  const reply = (topics ?? storedTopics(offsets, cluster)).map(({ name, partitionIndexes }) => ({
    name,
    partitions: [...new Set(partitionIndexes)].flatMap((partitionIndex) => {
      if (requireStable && pending.get(name)?.has(partitionIndex))
        return { partitionIndex, ...NO_OFFSET, errorCode: ErrorCode.UNSTABLE_OFFSET_COMMIT };
      const found = offsets.get(name)?.get(partitionIndex);
      if (found === undefined || !isCurrent(found, cluster)) return { partitionIndex, ...NO_OFFSET };
      if (given.has(found)) return [];
      given.add(found);
      const { offset: committedOffset, leaderEpoch: committedLeaderEpoch, metadata } = found;
      return { partitionIndex, committedOffset, committedLeaderEpoch, metadata };
    }),
  }));
  return { reply };
};

function storedTopics(offsets: GroupOffsets, cluster: ClusterView): WantedTopic[] {
  return [...offsets].flatMap(([name, partitions]) => {
    const current = [...partitions].filter(([, offset]) => isCurrent(offset, cluster));
    return current.length === 0 ? [] : { name, partitionIndexes: current.map(([index]) => index) };
  });
}
