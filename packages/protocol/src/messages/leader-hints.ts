/** The fields with which Produce and Fetch name a partition's new leader (KIP-951). */
import { array, int32, string, struct } from '../schema/wire.ts';

export const currentLeader = struct({ leaderId: int32.default(-1), leaderEpoch: int32.default(-1) });

export const nodeEndpoints = array({
  nodeId: int32,
  host: string,
  port: int32,
  rack: string.nullable().default(null),
});
