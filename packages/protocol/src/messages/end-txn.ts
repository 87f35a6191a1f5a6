import { defineApi } from '../schema/api.ts';
import { bool, errorCode, int16, int64, string, throttleTimeMs } from '../schema/wire.ts';

/** Commits or aborts a transaction. From version 5 on, it also gives the producer its next epoch (KIP-890). */
export const EndTxn = defineApi({
  key: 26,
  name: 'EndTxn',
  minVersion: 0,
  maxVersion: 5,
  flexibleSince: 3,
  request: { transactionalId: string, producerId: int64, producerEpoch: int16, committed: bool },
  response: {
    throttleTimeMs,
    errorCode,
    producerId: int64.since(5).default(-1),
    producerEpoch: int16.since(5).default(-1),
  },
});
