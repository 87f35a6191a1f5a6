import { defineApi } from '../schema/api.ts';
import { errorCode, int16, int64, string, throttleTimeMs } from '../schema/wire.ts';

/** Makes a group's partition of the offsets topic part of a transaction. */
export const AddOffsetsToTxn = defineApi({
  key: 25,
  name: 'AddOffsetsToTxn',
  minVersion: 0,
  maxVersion: 4,
  flexibleSince: 3,
  request: { transactionalId: string, producerId: int64, producerEpoch: int16, groupId: string },
  response: { throttleTimeMs, errorCode },
});
