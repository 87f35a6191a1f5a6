import { defineApi } from '../schema/api.ts';
import { array, bool, errorCode, int32, int64, string, throttleTimeMs, uuid } from '../schema/wire.ts';

/** Reads committed offsets: of one group up to version 7, then of many. Null `topics` asks for all of them. */
export const OffsetFetch = defineApi({
  key: 9,
  name: 'OffsetFetch',
  minVersion: 1,
  maxVersion: 10,
  maxDefaultVersion: 9,
  flexibleSince: 6,
  request: {
    groupId: string.until(7),
    topics: array({ name: string, partitionIndexes: array(int32) })
      .until(7)
      .nullable(2),
    groups: array({
      groupId: string,
      memberId: string.since(9).nullable().default(null),
      memberEpoch: int32.since(9).default(-1),
      topics: array({
        name: string.until(9),
        topicId: uuid.since(10),
        partitionIndexes: array(int32),
      }).nullable(),
    }).since(8),
    requireStable: bool.since(7).default(false),
  },
  response: {
    throttleTimeMs: throttleTimeMs.since(3),
    topics: array({
      name: string,
      partitions: array({
        partitionIndex: int32,
        committedOffset: int64.saturating(),
        committedLeaderEpoch: int32.since(5).default(-1),
        metadata: string.nullable(),
        errorCode,
      }),
    }).until(7),
    errorCode: errorCode.since(2).until(7),
    groups: array({
      groupId: string,
      topics: array({
        name: string.until(9),
        topicId: uuid.since(10),
        partitions: array({
          partitionIndex: int32,
          committedOffset: int64.saturating(),
          committedLeaderEpoch: int32.default(-1),
          metadata: string.nullable(),
          errorCode,
        }),
      }),
      errorCode,
    }).since(8),
  },
});
