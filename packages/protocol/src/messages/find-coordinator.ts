import { defineApi } from '../schema/api.ts';
import { FIRST_PRIVATE_TAG } from '../schema/field.ts';
import { array, bool, errorCode, int32, int8, string, throttleTimeMs } from '../schema/wire.ts';

/** Finds the broker that coordinates a group: one key up to version 3, then many. */
export const FindCoordinator = defineApi({
  key: 10,
  name: 'FindCoordinator',
  minVersion: 0,
  maxVersion: 6,
  flexibleSince: 3,
  request: {
    key: string.until(3),
    keyType: int8.since(1).default(0),
    coordinatorKeys: array(string).since(4),
    /** Highwater's own: asks for `isBelowMinIsr`, so that other clients are sent no field that they do not know. */
    includeIsrState: bool.since(4).default(false).tagged(FIRST_PRIVATE_TAG),
  },
  response: {
    throttleTimeMs: throttleTimeMs.since(1),
    errorCode: errorCode.until(3),
    errorMessage: string.since(1).until(3).nullable(),
    nodeId: int32.until(3),
    host: string.until(3),
    port: int32.until(3),
    coordinators: array({
      key: string,
      nodeId: int32,
      host: string,
      port: int32,
      errorCode,
      errorMessage: string.nullable(),
      /** Highwater's own: too few replicas of the group's partition are in sync for the coordinator to store anything. */
      isBelowMinIsr: bool.default(false).tagged(FIRST_PRIVATE_TAG),
    }).since(4),
  },
});
