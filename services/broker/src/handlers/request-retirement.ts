/** RequestRetirement, version 0. It is Highwater's own, for `highwater cluster retire`. */
import { RequestRetirement } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import type { Services } from '../requests/services.ts';

export function requestRetirementHandler({ controller, authorizer }: Services): Handler {
  return handler(RequestRetirement, async (request, { peer }) => {
    const denial = authorizer.accessOf(peer).refusal('ALTER', 'CLUSTER');
    if (denial !== undefined) return denial;
    const result = await controller.forward(RequestRetirement, request, request.timeoutMs);
    return 'response' in result ? result.response : result.failure;
  });
}
