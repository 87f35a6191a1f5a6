import { defineApi } from '../schema/api.ts';
import { array, bool, errorCode, int8, int16, int32, int64, string } from '../schema/wire.ts';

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
      topics: array({ name: string, partitionIndexes: array(int32) }),
      coordinatorEpoch: int32,
      transactionVersion: int8.since(2).default(0),
    }),
  },
  response: {
    markers: array({
      producerId: int64,
      topics: array({ name: string, partitions: array({ partitionIndex: int32, errorCode }) }),
    }),
  },
});
