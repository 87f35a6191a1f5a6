/** ListGroups, versions 0 to 5. A list that would lack some of this broker's groups is an error instead. */
import { ErrorCode, ListGroups, type ResponseInit } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import type { Decide } from '../coordinator/state-machine.ts';
import { groupIdsOf, type Groups, membershipOf } from '../groups/state.ts';
import type { Services } from '../requests/services.ts';

type Listed = ResponseInit<typeof ListGroups>['groups'];

const GROUP_TYPE = 'classic';

function filterOf(values: readonly string[]): (value: string) => boolean {
  const wanted = new Set(values.map((value) => value.trim().toLowerCase()));
  return (value) => wanted.size === 0 || wanted.has(value.toLowerCase());
}

const list: Decide<Groups, (groupState: string) => boolean, Listed> = (state, hasState, context) => ({
  reply: [...groupIdsOf(state)].flatMap((groupId) => {
    const { state: groupState, protocolType } = membershipOf(state, groupId, context);
    return hasState(groupState) ? { groupId, protocolType, groupState, groupType: GROUP_TYPE } : [];
  }),
});

export function listGroupsHandler({ groups, authorizer }: Services): Handler {
  return handler(ListGroups, async ({ statesFilter, typesFilter, includeCoverage }, { peer }) => {
    const access = authorizer.accessOf(peer);
    const hasState = filterOf(statesFilter);
    if (!filterOf(typesFilter)(GROUP_TYPE)) return { groups: [] };
    const [partitions, partitionCount] = [groups.ledPartitions, groups.partitions.length];
    const outcomes = await Promise.all(
      partitions.map((index) => groups.submit(index, list, hasState, 'everything')),
    );
    if (!outcomes.every((outcome) => 'reply' in outcome))
      return { errorCode: ErrorCode.COORDINATOR_LOAD_IN_PROGRESS, groups: [] };
    const all = outcomes.flatMap(({ reply }) => reply);
    return {
      coverage: includeCoverage ? { partitions, partitionCount } : null,
      groups: access.may('DESCRIBE', 'CLUSTER')
        ? all
        : all.filter(({ groupId }) => access.may('DESCRIBE', 'GROUP', groupId)),
    };
  });
}
