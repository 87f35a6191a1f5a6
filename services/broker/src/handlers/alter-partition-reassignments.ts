/** AlterPartitionReassignments, versions 0 and 1. */
import { AlterPartitionReassignments } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { moveRefusal } from '../requests/move-refusal.ts';
import { refusePartitions } from '../requests/refuse-partitions.ts';
import type { Services } from '../requests/services.ts';

export function alterPartitionReassignmentsHandler({ controller, authorizer }: Services): Handler {
  return handler(AlterPartitionReassignments, async (request, { peer }) => {
    const failure = moveRefusal(
      authorizer.accessOf(peer),
      request.topics.map(({ name }) => name),
    );
    const result = failure
      ? { failure }
      : await controller.forward(AlterPartitionReassignments, request, request.timeoutMs);
    if ('response' in result) return result.response;
    const responses = request.topics.map((topic) => refusePartitions({ ...topic, ...result.failure }));
    return { ...result.failure, responses };
  });
}
