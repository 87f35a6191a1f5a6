/** AddOffsetsToTxn, versions 0 to 4. */
import { OFFSETS_TOPIC, SECOND_LEVEL } from '@highwater/metadata';
import { AddOffsetsToTxn, ErrorCode } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { withFencedSince } from '../requests/fenced-error.ts';
import { fromLevel, type Services } from '../requests/services.ts';
import { addPartitions } from '../transactions/decisions.ts';

const MIN_FENCED_VERSION = 2;

export function addOffsetsToTxnHandler(services: Services): Handler {
  const { groups, transactions, authorizer } = services;
  return handler(
    AddOffsetsToTxn,
    async (request, { version, peer }) => {
      const access = authorizer.accessOf(peer);
      const denial =
        access.refusal('WRITE', 'TRANSACTIONAL_ID', request.transactionalId) ??
        access.refusal('READ', 'GROUP', request.groupId);
      if (denial !== undefined) return denial;
      await groups.ensureTopic();
      const partition = groups.partitionOf(request.groupId);
      if (partition === undefined) return { errorCode: ErrorCode.COORDINATOR_NOT_AVAILABLE };
      const topics = [{ name: OFFSETS_TOPIC, partitions: [partition.index] }];
      const addition = { ...request, topics, connectedAtMs: peer.openedAtMs };
      const { errorCode } = await transactions.decide(addPartitions, addition);
      return { errorCode: withFencedSince(MIN_FENCED_VERSION, version, errorCode) };
    },
    fromLevel(services, SECOND_LEVEL),
  );
}
