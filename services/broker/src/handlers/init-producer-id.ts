/** InitProducerId, versions 0 to 5, for idempotent producers. As in Kafka, each request gets a new id at epoch 0. */
import { ErrorCode, InitProducerId } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import type { Services } from '../requests/services.ts';

const NONE = -1;

export function initProducerIdHandler({ controller, authorizer }: Services): Handler {
  return handler(
    InitProducerId,
    async ({ transactionalId, producerId: oldId, producerEpoch: oldEpoch }, { peer }) => {
      if (transactionalId === '' || (oldId === NONE) !== (oldEpoch === NONE)) {
        return { errorCode: ErrorCode.INVALID_REQUEST, producerEpoch: NONE };
      }
      // Transactions are not served. Every client takes this error as final.
      if (transactionalId !== null)
        return { errorCode: ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED, producerEpoch: NONE };
      const denial = authorizer.accessOf(peer).producerIdRefusal();
      if (denial !== undefined) return { ...denial, producerEpoch: NONE };
      const producerId = await controller.nextProducerId();
      if (producerId === undefined)
        return { errorCode: ErrorCode.COORDINATOR_LOAD_IN_PROGRESS, producerEpoch: NONE };
      return { producerId, producerEpoch: 0 };
    },
  );
}
