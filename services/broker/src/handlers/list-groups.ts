/** ListGroups, versions 0 to 5. A list that would lack some of this broker's groups is an error instead. */
import { ErrorCode, ListGroups, type ResponseInit } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import type { Services } from '../requests/services.ts';

type Listed = ResponseInit<typeof ListGroups>['groups'];

const GROUP_TYPE = 'classic';

function filterOf(values: readonly string[]): (value: string) => boolean {
  const wanted = new Set(values.map((value) => value.trim().toLowerCase()));
  return (value) => wanted.size === 0 || wanted.has(value.toLowerCase());
}

export function listGroupsHandler({ groups, authorizer }: Services): Handler {
  return handler(ListGroups, async ({ statesFilter, typesFilter }, { peer }) => {
    const access = authorizer.accessOf(peer);
    const hasState = filterOf(statesFilter);
    if (!filterOf(typesFilter)(GROUP_TYPE)) return { groups: [] };
    const outcomes = await Promise.all(
      groups.shards().map(async (shard) =>
        shard?.decide<Listed>(undefined, (table, _step, answer) => {
          const listed = [...table.all()].filter(({ state }) => hasState(state));
          answer(
            listed.map(({ groupId, protocolType, state }) => ({
              groupId,
              protocolType,
              groupState: state,
              groupType: GROUP_TYPE,
            })),
          );
        }),
      ),
    );
    const lists = outcomes.map((outcome) => (outcome && 'reply' in outcome ? outcome.reply : undefined));
    if (lists.includes(undefined)) return { errorCode: ErrorCode.COORDINATOR_LOAD_IN_PROGRESS, groups: [] };
    const all = lists.flatMap((list) => list ?? []);
    return {
      groups: access.may('DESCRIBE', 'CLUSTER')
        ? all
        : all.filter(({ groupId }) => access.may('DESCRIBE', 'GROUP', groupId)),
    };
  });
}
