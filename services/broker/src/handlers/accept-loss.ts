/** AcceptLoss, version 0. It is Highwater's own, for `highwater cluster accept-loss`. */
import { SECOND_LEVEL } from '@highwater/metadata';
import { AcceptLoss } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { fromLevel, type Services } from '../requests/services.ts';

export function acceptLossHandler(services: Services): Handler {
  const { controller, authorizer } = services;
  return handler(
    AcceptLoss,
    async (request, { peer }) => {
      const denial = authorizer.accessOf(peer).refusal('ALTER', 'CLUSTER');
      if (denial !== undefined) return denial;
      const result = await controller.forward(AcceptLoss, request, request.timeoutMs);
      return 'response' in result ? result.response : result.failure;
    },
    fromLevel(services, SECOND_LEVEL),
  );
}
