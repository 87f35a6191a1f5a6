/**
 * WriteTxnMarkers, versions 1 and 2. Coordinators send it, and so does `kafka-transactions abort`. Unlike in Kafka,
 * the permission to alter the cluster allows only such aborts: a commit could expose part of a transaction.
 */
import { SECOND_LEVEL } from '@highwater/metadata';
import { ErrorCode, WriteTxnMarkers } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { refusePartitions } from '../requests/refuse-partitions.ts';
import { fromLevel, type Services } from '../requests/services.ts';
import type { MarkerCall, MarkerResult } from '../transactions/marker-writer.ts';

export function writeTxnMarkersHandler(services: Services): Handler {
  const { transactions, authorizer } = services;
  return handler(
    WriteTxnMarkers,
    async ({ markers }, { peer }) => {
      const isOperatorAbort = ({ transactionResult, sendNumber, isRetry }: MarkerCall): boolean =>
        !transactionResult && sendNumber === 0 && !isRetry;
      const isAllowed = markers.every(isOperatorAbort)
        ? authorizer.accessOf(peer).refusal('ALTER', 'CLUSTER') === undefined
        : authorizer.mayActAsBroker(peer, "a coordinator's marker");
      if (!isAllowed)
        return { markers: markers.map((call) => refuse(call, ErrorCode.CLUSTER_AUTHORIZATION_FAILED)) };
      if (!transactions.isServed)
        return { markers: markers.map((call) => refuse(call, ErrorCode.UNSUPPORTED_VERSION)) };
      return { markers: await Promise.all(markers.map((call) => transactions.markers.write(call))) };
    },
    fromLevel(services, SECOND_LEVEL),
  );
}

function refuse({ producerId, topics }: MarkerCall, errorCode: number): MarkerResult {
  const refused = topics.map(({ name, partitionIndexes }) => {
    const partitions = partitionIndexes.map((partitionIndex) => ({ partitionIndex }));
    return refusePartitions({ name, errorCode, partitions });
  });
  return { producerId, topics: refused };
}
