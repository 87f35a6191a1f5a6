/** DescribeCluster, versions 0 to 2. Controllers are not reachable by clients, so they cannot be described. */
import { DescribeCluster, ErrorCode } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { adminNodeId, liveNodes, nodeOf, type Services } from '../requests/services.ts';

const BROKER_ENDPOINTS = 1;
const CONTROLLER_ENDPOINTS = 2;

export function describeClusterHandler(services: Services): Handler {
  return handler(
    DescribeCluster,
    ({ endpointType, includeFencedBrokers, includeClusterAuthorizedOperations }, { peer }) => {
      const { cluster } = services.metadata;
      if (endpointType !== BROKER_ENDPOINTS) {
        const isKnown = endpointType === CONTROLLER_ENDPOINTS;
        const errorCode = isKnown ? ErrorCode.MISMATCHED_ENDPOINT_TYPE : ErrorCode.UNSUPPORTED_ENDPOINT_TYPE;
        return { errorCode, errorMessage: 'A broker describes only brokers', clusterId: '', brokers: [] };
      }
      const brokers = [...cluster.brokers.values()].flatMap((broker) => {
        const node = nodeOf(services, broker);
        return node && (includeFencedBrokers || !broker.fenced)
          ? { ...node, brokerId: node.nodeId, isFenced: broker.fenced }
          : [];
      });
      return {
        clusterId: cluster.clusterId ?? '',
        controllerId: adminNodeId(services, liveNodes(services)),
        brokers,
        clusterAuthorizedOperations: includeClusterAuthorizedOperations
          ? services.authorizer.accessOf(peer).clusterOperations()
          : undefined,
      };
    },
  );
}
