/** What the list of groups and the page of one both say. */
import type { VNode } from 'preact';
import type { Group } from '../../api/types.ts';
import { formatNumber } from '../../format.ts';
import { MAX_NAMES_IN_CELL } from '../../limits.ts';
import { Badge } from '../../ui/status.tsx';

export function StateBadge({ state }: { readonly state: string }): VNode {
  return (
    <Badge
      tone={
        state === 'Stable' ? 'good' : /Rebalance$|^Assigning$|^Reconciling$/.test(state) ? 'warn' : 'plain'
      }
    >
      {state}
    </Badge>
  );
}

export function totalLag(group: Group): string {
  return `${group.isLagKnown ? '' : '≥ '}${formatNumber(group.lag)}`;
}

export function listSome(names: readonly string[]): string {
  const moreCount = names.length - MAX_NAMES_IN_CELL;
  const some = names.slice(0, MAX_NAMES_IN_CELL).join(', ') || 'None';
  return moreCount > 0 ? `${some} and ${formatNumber(moreCount)} more` : some;
}
