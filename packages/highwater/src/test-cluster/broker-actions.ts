import { type ClusterView, NO_LEADER } from '@highwater/metadata';
import { OperatorError } from '@highwater/runtime';
import type { DevCluster } from '../dev/dev-cluster.ts';
import type { IsolatableNetwork } from './isolatable-network.ts';
import type { BrokerRequest } from './messages.ts';

/** How long a broker may take to leave the cluster, or to be in sync again. */
const SETTLE_TIMEOUT_MS = 60_000;

/** Does to a broker what a test asks, and waits until the cluster has taken it in. */
export async function act(
  { brokers, metadata }: DevCluster,
  networks: ReadonlyMap<number, IsolatableNetwork>,
  { action, brokerId }: BrokerRequest,
): Promise<void> {
  const network = networks.get(brokerId);
  if (action === 'isolate') network?.isolate();
  if (action === 'reconnect') network?.reconnect();
  if (action === 'stop' || action === 'restart') await brokers.stop(brokerId);
  if ((action === 'start' || action === 'restart') && !brokers.running.has(brokerId))
    await brokers.start(brokerId);

  const reachable = [...brokers.running].filter(([id]) => networks.get(id)?.isConnected);
  const own = new Map(reachable).get(brokerId);
  const isDecided = (): boolean =>
    own === undefined
      ? isOut(metadata.cluster, brokerId)
      : own.isReady && isInSync(metadata.cluster, brokerId);
  const hasSettled = (): boolean =>
    isDecided() &&
    reachable.every(([, broker]) => broker.metadata.position.version === metadata.position.version);
  if (await brokers.until(hasSettled, SETTLE_TIMEOUT_MS)) return;
  const goal = own === undefined ? 'out of the cluster' : 'back in sync';
  throw new OperatorError(`Broker ${brokerId} is not ${goal} after ${SETTLE_TIMEOUT_MS} ms`);
}

function isOut(cluster: ClusterView, brokerId: number): boolean {
  return cluster.brokers.get(brokerId)?.fenced !== false;
}

function isInSync(cluster: ClusterView, brokerId: number): boolean {
  return (
    !isOut(cluster, brokerId) &&
    [...cluster.partitions()].every(
      ({ leader, replicas, isr }) =>
        leader === NO_LEADER || !replicas.includes(brokerId) || isr.includes(brokerId),
    )
  );
}
