/** OffsetDelete, version 0. */
import { ErrorCode, OffsetDelete } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { deleteOffsets } from '../groups/decisions.ts';
import { splitByRefusal } from '../security/access.ts';
import { refusePartitions } from '../requests/refuse-partitions.ts';
import type { Services } from '../requests/services.ts';

export function offsetDeleteHandler({ groups, authorizer }: Services): Handler {
  return handler(OffsetDelete, async ({ groupId, topics }, { peer }) => {
    const access = authorizer.accessOf(peer);
    const denial = access.refusal('DELETE', 'GROUP', groupId);
    if (denial !== undefined) return { ...denial, topics: [] };
    const { allowed, refused } = splitByRefusal(topics, ({ name }) => access.refusal('READ', 'TOPIC', name));
    if (groupId === '') return { errorCode: ErrorCode.INVALID_GROUP_ID, topics: [] };
    const outcome = await groups.decide(deleteOffsets, { groupId, topics: allowed });
    if ('errorCode' in outcome) return { ...outcome, topics: [] };
    if (outcome.reply.errorCode !== undefined) return outcome.reply;
    return { topics: [...refused.map(refusePartitions), ...outcome.reply.topics] };
  });
}
