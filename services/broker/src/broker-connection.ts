import { ClientConnection, ConnectionError, type ConnectionOptions } from '@highwater/transport';
import type { BrokerContext } from './context.ts';

const CONNECT_TIMEOUT_MS = 2_000;

/** Connects with the cluster's secret. Rejects with `ConnectionError`. */
export function connectToBroker(
  { network, clock, metadata, brokerId, secret }: BrokerContext,
  otherId: number,
  options: Partial<Pick<ConnectionOptions, 'connectTimeoutMs' | 'lendResponses' | 'onClose'>> = {},
): Promise<ClientConnection> {
  const address = metadata.cluster.brokers.get(otherId)?.endpoints[0];
  if (address === undefined)
    return Promise.reject(new ConnectionError('CONNECTION_FAILED', `broker ${otherId} has no address`));
  const identity = { clientId: `follower-${brokerId}`, login: secret?.login };
  return ClientConnection.open({
    network,
    clock,
    address,
    ...identity,
    connectTimeoutMs: CONNECT_TIMEOUT_MS,
    ...options,
  });
}
