import { defineApi } from '../schema/api.ts';
import { errorCode, int16, int32, int64, string, throttleTimeMs } from '../schema/wire.ts';

/** Gives an idempotent or transactional producer its id and epoch. */
export const InitProducerId = defineApi({
  key: 22,
  name: 'InitProducerId',
  minVersion: 0,
  maxVersion: 5,
  flexibleSince: 2,
  request: {
    transactionalId: string.nullable(),
    transactionTimeoutMs: int32,
    producerId: int64.since(3).default(-1),
    producerEpoch: int16.since(3).default(-1),
  },
  response: {
    throttleTimeMs,
    errorCode,
    producerId: int64.default(-1),
    producerEpoch: int16,
  },
});
