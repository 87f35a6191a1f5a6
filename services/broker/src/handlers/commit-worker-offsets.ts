/** CommitWorkerOffsets, version 0. It is Highwater's own, for the gateway's groups. */
import { CommitWorkerOffsets, ErrorCode, type RequestOf } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import type { Failure } from '../control/controller-requests.ts';
import { commitAsWorker, workerRefusal, type WorkerReply } from '../groups/workers.ts';
import type { Access } from '../security/access.ts';
import type { Services } from '../requests/services.ts';

export function commitWorkerOffsetsHandler({ groups, authorizer }: Services): Handler {
  return handler(CommitWorkerOffsets, async (request, { peer }) => {
    const { groupId, commits } = request;
    const access = authorizer.accessOf(peer);
    const denial = denialOf(access, request);
    if (denial !== undefined) return workerRefusal(denial.errorCode, denial.errorMessage);
    if (groupId === '') return workerRefusal(ErrorCode.INVALID_GROUP_ID);
    if (commits.length > 0 && groups.shardOf(groupId)?.acceptsWrites === false) {
      return workerRefusal(ErrorCode.COORDINATOR_NOT_AVAILABLE);
    }
    const outcome = await groups.decide<WorkerReply>(groupId, (table, step, answer) => {
      const group = table.getOrCreate(groupId);
      answer(
        group === undefined
          ? workerRefusal(ErrorCode.POLICY_VIOLATION, 'its coordinator has too many groups')
          : commitAsWorker(group, request, step),
      );
    });
    if ('errorCode' in outcome) return workerRefusal(outcome.errorCode);
    return {
      ...outcome.reply,
      offsets: outcome.reply.offsets.filter(({ topic }) => access.may('DESCRIBE', 'TOPIC', topic)),
    };
  });
}

/** It takes what OffsetCommit does, or what OffsetFetch does if it changes nothing. */
function denialOf(
  access: Access,
  { groupId, holder, commits, topics }: RequestOf<typeof CommitWorkerOffsets>,
): Failure | undefined {
  return (
    access.refusal(holder === '' && commits.length === 0 ? 'DESCRIBE' : 'READ', 'GROUP', groupId) ??
    commits.map(({ topic }) => access.refusal('READ', 'TOPIC', topic)).find(Boolean) ??
    topics?.map((topic) => access.refusal('DESCRIBE', 'TOPIC', topic)).find(Boolean)
  );
}
