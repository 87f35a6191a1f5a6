/** Heartbeat, versions 0 to 4. It stores nothing, so it is the one group request that waits for no commit. */
import { ErrorCode, Heartbeat } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { heartbeat } from '../groups/membership.ts';
import type { Services } from '../requests/services.ts';

export function heartbeatHandler({ groups, clock, authorizer }: Services): Handler {
  return handler(Heartbeat, async (request, { peer }) => {
    const denial = authorizer.accessOf(peer).refusal('READ', 'GROUP', request.groupId);
    if (denial !== undefined) return denial;
    if (request.groupId === '') return { errorCode: ErrorCode.INVALID_GROUP_ID };
    const table = (await groups.shardOf(request.groupId)?.table()) ?? ErrorCode.NOT_COORDINATOR;
    // As in Kafka, members carry on while their new coordinator loads.
    if (table === ErrorCode.COORDINATOR_LOAD_IN_PROGRESS) return {};
    if (typeof table === 'number') return { errorCode: table };
    const group = table.get(request.groupId);
    return {
      errorCode: group ? heartbeat(group, request, clock.monotonicMs()) : ErrorCode.UNKNOWN_MEMBER_ID,
    };
  });
}
