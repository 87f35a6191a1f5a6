/** OffsetFetch, versions 1 to 10. A new coordinator gives an error that clients retry, and never an older offset. */
import { type ClusterView, SECOND_LEVEL } from '@highwater/metadata';
import { ErrorCode, OffsetFetch, type ResponseInit } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { fetchError } from '../groups/consumer/members.ts';
import { type GroupOffsets, isCurrent } from '../groups/offsets/offsets.ts';
import { consumerGroupOf, type GroupDecide, offsetsOf, pendingOf } from '../groups/state.ts';
import type { Access } from '../security/access.ts';
import { mapInRounds } from '../requests/in-rounds.ts';
import { splitTopics } from '../requests/named-topics.ts';
import type { Services } from '../requests/services.ts';

interface WantedTopic {
  readonly name: string;
  readonly topicId?: string;
  readonly partitionIndexes: readonly number[];
}

interface Wanted {
  readonly groupId: string;
  readonly memberId?: string | null;
  readonly memberEpoch?: number;
  readonly topics: readonly WantedTopic[] | null;
  readonly requireStable: boolean;
}

type Found = NonNullable<ResponseInit<typeof OffsetFetch>['groups']>[number];
type FoundTopic = Found['topics'][number] & { readonly name: string };

const MIN_GROUP_ERROR_VERSION = 2;
const MIN_BATCH_VERSION = 8;
const MIN_TOPIC_ID_VERSION = 10;
const NO_OFFSET = { committedOffset: -1, metadata: '' };

export function offsetFetchHandler(services: Services): Handler {
  return handler(
    OffsetFetch,
    async (request, { version, peer }) => {
      const access = services.authorizer.accessOf(peer);
      if (version >= MIN_BATCH_VERSION) {
        // Asking for all of a group's offsets again and again must not multiply the response.
        const wanted = [...new Map(request.groups.map((group) => [group.groupId, group])).values()];
        return {
          groups: await mapInRounds(services.clock, wanted, (one) =>
            fetchOffsets(services, access, { ...one, requireStable: request.requireStable }, version),
          ),
        };
      }
      const { errorCode = ErrorCode.NONE, topics } = await fetchOffsets(services, access, request, version);
      if (errorCode === ErrorCode.NONE || version >= MIN_GROUP_ERROR_VERSION) return { errorCode, topics };
      return { topics: request.topics?.map((topic) => refusedTopic({ ...topic, errorCode })) };
    },
    {
      maxAdvertisedVersion: () =>
        services.metadata.cluster.featureLevel >= SECOND_LEVEL
          ? OffsetFetch.maxVersion
          : MIN_TOPIC_ID_VERSION - 1,
    },
  );
}

async function fetchOffsets(
  { groups, metadata }: Services,
  access: Access,
  wanted: Wanted,
  version: number,
): Promise<Found & { readonly topics: FoundTopic[] }> {
  const { groupId, topics, memberId } = wanted;
  const denial = access.refusal('DESCRIBE', 'GROUP', groupId);
  if (denial !== undefined) return { groupId, topics: [], ...denial };
  const { allowed, refused } = splitTopics(
    topics ?? [],
    { cluster: metadata.cluster, hasIds: version >= MIN_TOPIC_ID_VERSION },
    (name) => access.refusal('DESCRIBE', 'TOPIC', name),
  );
  const outcome = await groups.decide(
    find,
    { ...wanted, topics: topics && allowed },
    memberId ? ['group', 'offset'] : ['offset'],
  );
  if ('errorCode' in outcome) return { groupId, topics: [], ...outcome };
  if (typeof outcome.reply === 'number') return { groupId, topics: [], errorCode: outcome.reply };
  const shown = outcome.reply.filter(({ name }) => topics !== null || access.may('DESCRIBE', 'TOPIC', name));
  return { groupId, topics: [...shown, ...refused.map(refusedTopic)] };
}

function refusedTopic({
  name,
  topicId,
  partitionIndexes,
  errorCode,
}: WantedTopic & { errorCode: number }): FoundTopic {
  const partitions = partitionIndexes.map((partitionIndex) => ({ partitionIndex, ...NO_OFFSET, errorCode }));
  return { name, topicId, partitions };
}

const find: GroupDecide<Wanted, FoundTopic[] | number> = (state, wanted, context) => {
  const { groupId, memberId = null, memberEpoch = -1, topics, requireStable } = wanted;
  const { cluster } = context;
  const group = consumerGroupOf(state, groupId, context);
  const errorCode = group && fetchError(group, memberId, memberEpoch);
  if (errorCode !== undefined) return { reply: errorCode };
  const offsets = offsetsOf(state, groupId);
  const pending = pendingOf(state, groupId);
  // An offset can carry 4 KiB, so it is given once however often its topic is named.
  const given = new Set<unknown>();
  const reply = (topics ?? storedTopics(offsets, cluster)).map(({ name, topicId, partitionIndexes }) => ({
    name,
    topicId,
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
    const topicId = current[0]?.[1].topicId;
    return topicId === undefined ? [] : { name, topicId, partitionIndexes: current.map(([index]) => index) };
  });
}
