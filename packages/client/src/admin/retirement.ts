import { ErrorCode, RequestRetirement } from '@highwater/protocol';
import type { Cluster } from '../cluster/cluster.ts';
import { Scope } from '../cluster/scope.ts';
import { brokerError } from '../errors.ts';
import { AdminCall } from './admin-call.ts';

/**
 * Starts a broker's retirement or looks at it, and resolves with the number of replicas that the broker still has.
 * Rejects with `BROKER_ID_NOT_REGISTERED` once it is gone. Only Highwater's brokers serve this.
 */
export function requestRetirement(cluster: Cluster, brokerId: number): Promise<number> {
  const timeoutMs = cluster.settings.requestTimeoutMs;
  const action = `Retiring broker ${brokerId}`;
  const call = new AdminCall(cluster, new Scope(cluster.settings), timeoutMs);
  return call.change(action, RequestRetirement, { brokerId, timeoutMs }, (response) => {
    if (response.errorCode === ErrorCode.NONE) return response.replicasLeft;
    throw brokerError(response.errorCode, action, response.errorMessage);
  });
}
