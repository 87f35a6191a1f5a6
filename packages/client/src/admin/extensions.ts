/** Calls that rest on Highwater's additions to the protocol. They are not part of the public `Admin`. */
import { AcceptLoss, RequestRetirement, type ResponseOf } from '@highwater/protocol';
import { type Cluster, CREATION_GRACE_MS } from '../cluster/cluster.ts';
import { checkResult } from '../errors.ts';
import { AdminCall } from './admin-call.ts';
import { describeConfigs } from './configs.ts';
import type { ConfigEntry, ConfigResource } from './types.ts';

export type Loss = ResponseOf<typeof AcceptLoss>['losses'][number];

/**
 * Resolves with the partitions that can go on only by giving up committed records. Those in `accepted`, which come
 * from an earlier call, do so unless they have changed since.
 */
export function acceptLoss(cluster: Cluster, accepted: readonly Loss[]): Promise<Loss[]> {
  const action = accepted.length > 0 ? 'Accepting a loss' : 'Asking what would be lost';
  const call = new AdminCall(cluster);
  const body = { accepted, timeoutMs: call.timeoutMs };
  return call.change(action, AcceptLoss, body, (response) => checkResult(action, response).losses);
}

/**
 * Starts a broker's retirement or looks at it, and resolves with the number of replicas that the broker still has.
 * Rejects with `BROKER_ID_NOT_REGISTERED` once it is gone.
 */
export async function requestRetirement(cluster: Cluster, brokerId: number): Promise<number> {
  const action = `Retiring broker ${brokerId}`;
  const call = new AdminCall(cluster);
  const body = { brokerId, timeoutMs: call.timeoutMs };
  return (await call.change(action, RequestRetirement, body, (it) => checkResult(action, it))).replicasLeft;
}

/**
 * The settings that a producer must obey. Highwater's brokers give them to whoever may describe the topic, and a
 * broker's to any user. Kafka answers with every setting. Callers have just seen the topic, so a broker that has not
 * heard of it yet is given time.
 */
export function describeClientRules(
  cluster: Cluster,
  resource: ConfigResource,
  timeoutMs?: number,
): Promise<ConfigEntry[]> {
  const call = new AdminCall(cluster, timeoutMs);
  return describeConfigs(call, resource, { onlyClientRules: true, creationGraceMs: CREATION_GRACE_MS });
}
