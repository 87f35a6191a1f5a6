/** DeleteGroups, versions 0 to 2. */
import { DeleteGroups } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { deleteGroup } from '../groups/decisions.ts';
import { mapInRounds } from '../requests/in-rounds.ts';
import type { Services } from '../requests/services.ts';

export function deleteGroupsHandler({ clock, groups, authorizer }: Services): Handler {
  return handler(DeleteGroups, async ({ groupsNames }, { peer }) => {
    const results = mapInRounds(clock, [...new Set(groupsNames)], async (groupId) => {
      const denial = authorizer.accessOf(peer).refusal('DELETE', 'GROUP', groupId);
      const outcome = denial ?? (await groups.decide(deleteGroup, { groupId }));
      return { groupId, errorCode: 'reply' in outcome ? outcome.reply : outcome.errorCode };
    });
    return { results: await results };
  });
}
