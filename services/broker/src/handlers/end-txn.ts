/** EndTxn, versions 0 to 5. As in Kafka, it succeeds once the outcome is committed, and the markers follow. */
import { SECOND_LEVEL } from '@highwater/metadata';
import { EndTxn } from '@highwater/protocol';
import { CLOSE_CONNECTION, type Handler, handler } from '@highwater/transport';
import { withFencedSince } from '../requests/fenced-error.ts';
import { fromLevel, type Services } from '../requests/services.ts';
import { endKeepingEpoch, endRaisingEpoch } from '../transactions/decisions.ts';

const MIN_FENCED_VERSION = 2;
const MIN_RAISING_VERSION = 5;

export function endTxnHandler(services: Services): Handler {
  const { transactions, authorizer } = services;
  return handler(
    EndTxn,
    async (request, { version, peer }) => {
      const denial = authorizer.accessOf(peer).refusal('WRITE', 'TRANSACTIONAL_ID', request.transactionalId);
      if (denial !== undefined) return denial;
      const end = { ...request, isCommit: request.committed, connectedAtMs: peer.openedAtMs };
      const reply = await transactions.decide(
        version >= MIN_RAISING_VERSION ? endRaisingEpoch : endKeepingEpoch,
        end,
      );
      if (reply.mayBeStale) return CLOSE_CONNECTION;
      return { ...reply, errorCode: withFencedSince(MIN_FENCED_VERSION, version, reply.errorCode) };
    },
    fromLevel(services, SECOND_LEVEL),
  );
}
