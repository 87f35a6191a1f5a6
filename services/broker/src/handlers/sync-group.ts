/** SyncGroup, versions 0 to 5. No member gets its assignment before the group's record is committed. */
import { ErrorCode, SyncGroup } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { syncRefusal } from '../groups/classic/member.ts';
import { syncGroup } from '../groups/membership.ts';
import type { Services } from '../requests/services.ts';

const MIN_NAMED_PROTOCOL_VERSION = 5;

export function syncGroupHandler({ groups, authorizer }: Services): Handler {
  return handler(SyncGroup, async (request, { version, peer }) => {
    const denial = authorizer.accessOf(peer).refusal('READ', 'GROUP', request.groupId);
    if (denial !== undefined) return syncRefusal(denial.errorCode);
    const isUnnamed = request.protocolType === null || request.protocolName === null;
    if (isUnnamed && version >= MIN_NAMED_PROTOCOL_VERSION)
      return syncRefusal(ErrorCode.INCONSISTENT_GROUP_PROTOCOL);
    if (request.groupId === '') return syncRefusal(ErrorCode.INVALID_GROUP_ID);
    const outcome = await groups.decide(syncGroup, request);
    if ('reply' in outcome) return outcome.reply;
    // Older clients take this error as fatal here. A rebalance that was under way must start again anyway.
    const isLoading = outcome.errorCode === ErrorCode.COORDINATOR_LOAD_IN_PROGRESS;
    return syncRefusal(isLoading ? ErrorCode.REBALANCE_IN_PROGRESS : outcome.errorCode);
  });
}
