import { defineApi } from '../schema/api.ts';
import { errorCode, int32, string } from '../schema/wire.ts';

/**
 * Highwater's own: has a broker pass a retirement on to the controller, for operators who reach only brokers.
 * It takes Alter on the cluster. Repeat it to follow the progress.
 */
export const RequestRetirement = defineApi({
  key: 20_004,
  name: 'RequestRetirement',
  minVersion: 0,
  maxVersion: 0,
  flexibleSince: 0,
  request: { brokerId: int32, timeoutMs: int32 },
  response: {
    errorCode,
    errorMessage: string.nullable().default(null),
    replicasLeft: int32.default(0),
  },
});
