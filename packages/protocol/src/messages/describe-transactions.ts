import { defineApi } from '../schema/api.ts';
import { array, errorCode, int16, int32, int64, string, throttleTimeMs } from '../schema/wire.ts';

/** The state of transactional ids, as their coordinator has it. */
export const DescribeTransactions = defineApi({
  key: 65,
  name: 'DescribeTransactions',
  minVersion: 0,
  maxVersion: 0,
  flexibleSince: 0,
  request: { transactionalIds: array(string) },
  response: {
    throttleTimeMs,
    transactionStates: array({
      errorCode,
      transactionalId: string,
      transactionState: string,
      transactionTimeoutMs: int32,
      transactionStartTimeMs: int64,
      producerId: int64,
      producerEpoch: int16,
      topics: array({ topic: string, partitions: array(int32) }),
    }),
  },
});
