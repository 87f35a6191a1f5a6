/** DeleteGroups, versions 0 to 2. */
import { DeleteGroups, ErrorCode } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { canDeleteAtOnce } from '../groups/offsets.ts';
import { mapInRounds } from '../requests/in-rounds.ts';
import type { Services } from '../requests/services.ts';

export function deleteGroupsHandler({ clock, groups, authorizer }: Services): Handler {
  return handler(DeleteGroups, async ({ groupsNames }, { peer }) => {
    const results = mapInRounds(clock, [...new Set(groupsNames)], async (groupId) => {
      const denial = authorizer.accessOf(peer).refusal('DELETE', 'GROUP', groupId);
      if (denial !== undefined) return { groupId, ...denial };
      const outcome = await groups.decide<number>(groupId, (table, step, answer) => {
        const group = table.get(groupId);
        if (group === undefined) return answer(ErrorCode.GROUP_ID_NOT_FOUND);
        if (group.state !== 'Empty') return answer(ErrorCode.NON_EMPTY_GROUP);
        if (!canDeleteAtOnce(group, step)) return answer(ErrorCode.RECORD_LIST_TOO_LARGE);
        table.delete(group, step);
        answer(ErrorCode.NONE);
      });
      return { groupId, errorCode: 'reply' in outcome ? outcome.reply : outcome.errorCode };
    });
    return { results: await results };
  });
}
