import { defineApi } from '../schema/api.ts';
import { FIRST_PRIVATE_TAG } from '../schema/field.ts';
import { array, bool, errorCode, int8, int16, int32, int64, string, uuid } from '../schema/wire.ts';

/** Has partitions' leaders append the markers that end transactions. It comes from a coordinator, or an operator's abort. */
export const WriteTxnMarkers = defineApi({
  key: 27,
  name: 'WriteTxnMarkers',
  minVersion: 1,
  maxVersion: 2,
  flexibleSince: 1,
  request: {
    markers: array({
      producerId: int64,
      producerEpoch: int16,
      transactionResult: bool,
      topics: array({
        name: string,
        partitionIndexes: array(int32),
        /** Highwater's own: which topic of this name the coordinator means. */
        topicId: uuid.tagged(FIRST_PRIVATE_TAG),
        /** Highwater's own: the leader epoch of each partition, after which the marker is void. */
        leaderEpochs: array(int32).tagged(FIRST_PRIVATE_TAG + 1),
      }),
      coordinatorEpoch: int32,
      transactionVersion: int8.since(2).default(0),
      /** Highwater's own: counts the markers sent in this coordinator epoch, from 1. */
      sendNumber: int64.default(0).tagged(FIRST_PRIVATE_TAG),
      /** Highwater's own: an earlier copy of this marker may still be on its way. */
      isRetry: bool.default(false).tagged(FIRST_PRIVATE_TAG + 1),
    }),
  },
  response: {
    markers: array({
      producerId: int64,
      topics: array({ name: string, partitions: array({ partitionIndex: int32, errorCode }) }),
    }),
  },
});
