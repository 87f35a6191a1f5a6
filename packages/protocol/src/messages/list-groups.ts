import { defineApi } from '../schema/api.ts';
import { FIRST_PRIVATE_TAG } from '../schema/field.ts';
import { array, bool, errorCode, int32, string, struct, throttleTimeMs } from '../schema/wire.ts';

/** The groups that one broker coordinates. An empty filter lets all through. */
export const ListGroups = defineApi({
  key: 16,
  name: 'ListGroups',
  minVersion: 0,
  maxVersion: 5,
  flexibleSince: 3,
  request: {
    statesFilter: array(string).since(4),
    typesFilter: array(string).since(5),
    /** Highwater's own: asks for `coverage`, which other clients are thus never sent. */
    includeCoverage: bool.since(3).default(false).tagged(FIRST_PRIVATE_TAG),
  },
  response: {
    throttleTimeMs: throttleTimeMs.since(1),
    errorCode,
    groups: array({
      groupId: string,
      protocolType: string,
      groupState: string.since(4),
      groupType: string.since(5),
    }),
    /** Highwater's own: the partitions of the offsets topic that `groups` is from, and how many the topic has. */
    coverage: struct({ partitions: array(int32), partitionCount: int32 })
      .since(3)
      .nullable(3)
      .default(null)
      .tagged(FIRST_PRIVATE_TAG),
  },
});
