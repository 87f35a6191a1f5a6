/** ListPartitionReassignments, version 0. The controller answers, so that a move just started is never missed. */
import { ListPartitionReassignments } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import type { Services } from '../requests/services.ts';

export function listPartitionReassignmentsHandler({ controller, authorizer }: Services): Handler {
  return handler(ListPartitionReassignments, async (request, { peer }) => {
    const failure = authorizer.accessOf(peer).refusal('DESCRIBE', 'CLUSTER');
    const result = failure
      ? { failure }
      : await controller.forward(ListPartitionReassignments, request, request.timeoutMs);
    return 'failure' in result ? { ...result.failure, topics: [] } : result.response;
  });
}
