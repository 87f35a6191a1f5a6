import { defineApi } from '../schema/api.ts';
import { FIRST_PRIVATE_TAG } from '../schema/field.ts';
import { array, errorCode, int32, int64, string, throttleTimeMs, uuid } from '../schema/wire.ts';

/** Stores how far a group has read. Generation -1 is for a caller that is not a member. */
export const OffsetCommit = defineApi({
  key: 8,
  name: 'OffsetCommit',
  minVersion: 2,
  maxVersion: 10,
  maxDefaultVersion: 9,
  flexibleSince: 8,
  request: {
    groupId: string,
    generationIdOrMemberEpoch: int32.default(-1),
    memberId: string,
    groupInstanceId: string.since(7).nullable().default(null),
    retentionTimeMs: int64.until(4).default(-1).saturating(),
    topics: array({
      name: string.until(9),
      /** Highwater's own before version 10: the topic that the offsets were read from. They are refused if the name now belongs to another. */
      topicId: uuid.since(8).tagged(FIRST_PRIVATE_TAG, 9),
      partitions: array({
        partitionIndex: int32,
        committedOffset: int64.saturating(),
        committedLeaderEpoch: int32.since(6).default(-1),
        committedMetadata: string.nullable(),
      }),
    }),
  },
  response: {
    throttleTimeMs: throttleTimeMs.since(3),
    topics: array({
      name: string.until(9),
      topicId: uuid.since(10),
      partitions: array({ partitionIndex: int32, errorCode }),
    }),
  },
});
