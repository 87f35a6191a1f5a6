/** Ways to say how things stand. Each tone has a shape and words besides its colour. */
import type { ComponentChildren, VNode } from 'preact';
import { type Problem, UNREACHABLE } from '../api/request.ts';
import type { PartitionProblem, TroubleCounts } from '../api/types.ts';
import { formatDate, formatNumber } from '../format.ts';
import type { Polled } from '../state/poll.ts';

export type Tone = 'good' | 'warn' | 'bad' | 'plain';

const SHAPES: Record<Tone, string> = {
  good: 'M3 8.5l3.5 3.5L13 4.5',
  warn: 'M8 2l6.5 12h-13zM8 7v2.5M8 11.8v.1',
  bad: 'M4 4l8 8M12 4l-8 8',
  plain: 'M8 4.5a3.5 3.5 0 100 7 3.5 3.5 0 000-7',
};

interface Toned {
  readonly tone: Tone;
  readonly children?: ComponentChildren;
}

function Icon({ tone }: Toned): VNode {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={SHAPES[tone]} />
    </svg>
  );
}

export function Badge({ tone, children }: Toned): VNode {
  return (
    <span class={`badge ${tone}`}>
      <Icon tone={tone} />
      {children}
    </span>
  );
}

export function Notice({ tone, children }: Toned): VNode {
  return (
    <div class={`notice ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      <Icon tone={tone} />
      <p>{children}</p>
    </div>
  );
}

export function ProblemNotice({ problem }: { readonly problem: Problem | undefined }): VNode | null {
  if (problem === undefined) return null;
  return (
    <Notice tone="bad">
      {problem.message} <code>{problem.code}</code>
    </Notice>
  );
}

/** Says why a poll has no fresh answer. That the gateway is unreachable is said once, above the page. */
export function PollStatus({
  polled: { data, problem },
}: {
  readonly polled: Polled<unknown>;
}): VNode | null {
  if (problem !== undefined) return problem.code === UNREACHABLE ? null : <ProblemNotice problem={problem} />;
  return data === undefined ? <p class="loading">Loading…</p> : null;
}

/** Holds what a poll fetched. Once that is old, it loses its colours and is dated. */
export function Dated({
  polled: { staleAtMs },
  children,
}: {
  polled: Polled<unknown>;
  children: ComponentChildren;
}): VNode {
  return (
    <div class={staleAtMs === undefined ? 'dated' : 'dated old'}>
      {staleAtMs !== undefined && (
        <p class="as-of" role="status">
          Not current. These figures are from <time>{formatDate(staleAtMs)}</time>.
        </p>
      )}
      {children}
    </div>
  );
}

const PROBLEM_NAMES: Record<PartitionProblem, string> = {
  offline: 'Offline',
  leader_unreachable: 'Leader does not answer',
  disk_full: 'No writes: disk full',
  under_min_isr: 'No writes: below min ISR',
  follower_unreachable: 'Writes wait for a follower',
  under_replicated: 'Under-replicated',
};

export function ProblemBadge({ problem }: { readonly problem: PartitionProblem }): VNode {
  return <Badge tone={problem === 'under_replicated' ? 'warn' : 'bad'}>{PROBLEM_NAMES[problem]}</Badge>;
}

export function TroubleBadge({ counts }: { readonly counts: TroubleCounts }): VNode {
  const { offlineCount, unwritableCount, underReplicatedCount } = counts;
  if (offlineCount > 0) return <Badge tone="bad">{formatNumber(offlineCount)} offline</Badge>;
  if (unwritableCount !== null && unwritableCount > 0)
    return <Badge tone="bad">{formatNumber(unwritableCount)} refusing writes</Badge>;
  if (underReplicatedCount > 0)
    return <Badge tone="warn">{formatNumber(underReplicatedCount)} under-replicated</Badge>;
  return <Badge tone="good">In sync</Badge>;
}

export function Tile(props: { label: string; value: string; note?: ComponentChildren }): VNode {
  return (
    <div class="tile">
      <dt>{props.label}</dt>
      <dd class="figure">{props.value}</dd>
      {props.note !== undefined && <dd class="muted">{props.note}</dd>}
    </div>
  );
}
