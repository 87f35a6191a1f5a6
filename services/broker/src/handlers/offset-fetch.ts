/** OffsetFetch, versions 1 to 9. A new coordinator gives an error that clients retry, and never an older offset. */
import type { ClusterView } from '@highwater/metadata';
import { ErrorCode, OffsetFetch, type RequestOf, type ResponseInit } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { type GroupOffsets, isCurrent } from '../groups/offsets/offsets.ts';
import { offsetsOf } from '../groups/state.ts';
import { type Access, splitByRefusal } from '../security/access.ts';
import { mapInRounds } from '../requests/in-rounds.ts';
import type { Services } from '../requests/services.ts';

type Wanted = Pick<RequestOf<typeof OffsetFetch>, 'groupId' | 'topics'>;
type Found = NonNullable<ResponseInit<typeof OffsetFetch>['groups']>[number];

const MIN_GROUP_ERROR_VERSION = 2;
const MIN_BATCH_VERSION = 8;
const NO_OFFSET = { committedOffset: -1, metadata: '' };

export function offsetFetchHandler(services: Services): Handler {
  return handler(OffsetFetch, async (request, { version, peer }) => {
    const access = services.authorizer.accessOf(peer);
    if (version >= MIN_BATCH_VERSION) {
      // Asking for all of a group's offsets again and again must not multiply the response.
      const wanted = new Map(request.groups.map((group) => [group.groupId, group]));
      return {
        groups: await mapInRounds(services.clock, [...wanted.values()], (group) =>
          fetchOffsets(services, access, group),
        ),
      };
    }
    const { errorCode = ErrorCode.NONE, topics } = await fetchOffsets(services, access, request);
    if (errorCode === ErrorCode.NONE || version >= MIN_GROUP_ERROR_VERSION) return { errorCode, topics };
    return {
      topics: request.topics?.map(({ name, partitionIndexes }) => ({
        name,
        partitions: partitionIndexes.map((partitionIndex) => ({ partitionIndex, ...NO_OFFSET, errorCode })),
      })),
    };
  });
}

async function fetchOffsets(
  { groups }: Services,
  access: Access,
  { groupId, topics }: Wanted,
): Promise<Found> {
  const denial = access.refusal('DESCRIBE', 'GROUP', groupId);
  if (denial !== undefined) return { groupId, topics: [], ...denial };
  const outcome = await groups.decide(
    (state, _request, { cluster }) => ({ reply: find(offsetsOf(state, groupId), topics, cluster) }),
    { groupId },
    ['offset'],
  );
  if ('errorCode' in outcome) return { groupId, topics: [], ...outcome };
  if (topics === null)
    return { groupId, topics: outcome.reply.filter(({ name }) => access.may('DESCRIBE', 'TOPIC', name)) };
  const { allowed, refused } = splitByRefusal(outcome.reply, ({ name }) =>
    access.refusal('DESCRIBE', 'TOPIC', name),
  );
  const hidden = refused.map(({ name, partitions, errorCode }) => ({
    name,
    partitions: partitions.map(({ partitionIndex }) => ({ partitionIndex, ...NO_OFFSET, errorCode })),
  }));
  return { groupId, topics: [...allowed, ...hidden] };
}

function find(offsets: GroupOffsets, topics: Wanted['topics'], cluster: ClusterView): Found['topics'] {
  const stored = [...offsets].map(([name, partitions]) => ({
    name,
    partitionIndexes: [...partitions]
      .filter(([, offset]) => isCurrent(offset, cluster))
      .map(([index]) => index),
  }));
  // An offset can carry 4 KiB, so it is given once however often its topic is named.
  const given = new Set<unknown>();
  return (topics ?? stored.filter(({ partitionIndexes }) => partitionIndexes.length > 0)).map(
    ({ name, partitionIndexes }) => ({
      name,
      partitions: [...new Set(partitionIndexes)]
        .filter((index) => !given.has(offsets.get(name)?.get(index)))
        .map((partitionIndex) => {
          const found = offsets.get(name)?.get(partitionIndex);
          if (found === undefined || !isCurrent(found, cluster)) return { partitionIndex, ...NO_OFFSET };
          given.add(found);
          return {
            partitionIndex,
            committedOffset: found.offset,
            committedLeaderEpoch: found.leaderEpoch,
            metadata: found.metadata,
          };
        }),
    }),
  );
}
