import { AcceptLoss, ErrorCode, type ResponseOf } from '@highwater/protocol';
import type { Cluster } from '../cluster/cluster.ts';
import { Scope } from '../cluster/scope.ts';
import { brokerError } from '../errors.ts';
import { AdminCall } from './admin-call.ts';

export type Loss = ResponseOf<typeof AcceptLoss>['losses'][number];

/**
 * Resolves with the partitions that can go on only by giving up committed records. Those in `accepted`, which come
 * from an earlier call, do so unless they have changed since. Only Highwater's brokers serve this.
 */
export function acceptLoss(cluster: Cluster, accepted: readonly Loss[]): Promise<Loss[]> {
  const timeoutMs = cluster.settings.requestTimeoutMs;
  const action = accepted.length > 0 ? 'Accepting a loss' : 'Asking what would be lost';
  const call = new AdminCall(cluster, new Scope(cluster.settings), timeoutMs);
  return call.change(action, AcceptLoss, { accepted, timeoutMs }, (response) => {
    if (response.errorCode === ErrorCode.NONE) return response.losses;
    throw brokerError(response.errorCode, action, response.errorMessage);
  });
}
