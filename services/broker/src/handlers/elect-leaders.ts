/** ElectLeaders, versions 0 to 2. Version 0 knows preferred elections only, and has no error of its own. */
import { ElectLeaders } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { moveRefusal } from '../requests/move-refusal.ts';
import type { Services } from '../requests/services.ts';

export function electLeadersHandler({ controller, authorizer }: Services): Handler {
  return handler(ElectLeaders, async (request, { peer }) => {
    const failure = moveRefusal(
      authorizer.accessOf(peer),
      request.topicPartitions?.map(({ topic }) => topic) ?? [],
    );
    const result = failure ? { failure } : await controller.forward(ElectLeaders, request, request.timeoutMs);
    if ('response' in result) return result.response;
    const replicaElectionResults = (request.topicPartitions ?? []).map(({ topic, partitions }) => ({
      topic,
      partitionResult: partitions.map((partitionId) => ({ partitionId, ...result.failure })),
    }));
    return { errorCode: result.failure.errorCode, replicaElectionResults };
  });
}
