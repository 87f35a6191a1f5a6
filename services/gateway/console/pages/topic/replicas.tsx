/** Each replica's log against the high watermark. The drawing is one column of a table that says the same in words. */
import type { VNode } from 'preact';
import type { Replica } from '../../api/types.ts';
import { formatNumber } from '../../format.ts';
import { PARTITIONS_PER_PAGE } from '../../limits.ts';
import { hrefWith, navigate } from '../../state/route.ts';
import { Field, textOf } from '../../ui/forms.tsx';
import { Card, Empty, Pager } from '../../ui/layout.tsx';
import { Badge, ProblemBadge } from '../../ui/status.tsx';
import {
  recordsPerSecond,
  type Scale,
  scaleOf,
  type WatchedPartition,
  type WatchedTopic,
} from './positions.ts';

const LEGEND = [
  ['committed', 'Committed'],
  ['uncommitted', 'Not yet committed'],
  ['stale', 'Last seen'],
  ['watermark', 'High watermark'],
];

export function Replicas({ watched }: { readonly watched: WatchedTopic }): VNode {
  const { first, partitionCount, partitions } = watched;
  const legend = (
    <div class="legend" aria-hidden="true">
      {LEGEND.map(([kind, name]) => (
        <span key={kind}>
          <i class={kind} />
          {name}
        </span>
      ))}
    </div>
  );
  return (
    <Card title="Replicas" aside={legend}>
      {partitions.length === 0 && <Empty title={`The topic has no partition ${first}`} />}
      {partitions.map((partition) => (
        <PartitionRows key={partition.partition} watched={partition} />
      ))}
      <Pager
        parameter="first"
        label="partitions"
        first={first}
        size={PARTITIONS_PER_PAGE}
        total={partitionCount}
      >
        <form
          class="jump"
          onSubmit={(event) => {
            event.preventDefault();
            navigate(hrefWith({ first: textOf(new FormData(event.currentTarget), 'first') }));
          }}
        >
          <Field
            label="Go to partition"
            name="first"
            type="number"
            min={0}
            max={partitionCount - 1}
            required
          />
          <button>Go</button>
        </form>
      </Pager>
    </Card>
  );
}

function percent({ from, to }: Scale, offset: number): string {
  return `${(100 * Math.min(Math.max((offset - from) / (to - from), 0), 1)).toFixed(2)}%`;
}

function PartitionRows({ watched }: { readonly watched: WatchedPartition }): VNode {
  const { partition, leader, highWatermark, replicas, problem } = watched;
  const scale = scaleOf(watched);
  const isr = replicas.filter(({ isInSync }) => isInSync).map(({ broker }) => broker);
  const rate = recordsPerSecond(watched) ?? 0;
  return (
    <div class="partition" role="group" aria-label={`Partition ${partition}`}>
      <div class="partition-summary">
        <h3>Partition {partition}</h3>
        {leader !== null && (
          <Badge tone={isr.length < replicas.length ? 'warn' : problem === null ? 'good' : 'plain'}>
            ISR {isr.length} of {replicas.length}
          </Badge>
        )}
        {problem !== null && problem !== 'under_replicated' && <ProblemBadge problem={problem} />}
        <p class="muted">
          High watermark <strong>{formatNumber(highWatermark)}</strong>
        </p>
        <p class="muted">
          Leader epoch {watched.leaderEpoch}
          {rate > 0 && ` · ${formatNumber(rate)} a second`}
        </p>
      </div>
      <table aria-label={`Replicas of partition ${partition}`}>
        <thead>
          <tr>
            <th scope="col" class="broker">
              Replica
            </th>
            <th scope="col" class="role">
              Role
            </th>
            <th scope="col" class="drawing">
              <span class="unseen">Position</span>
              <div class="axis" aria-hidden="true">
                {scale.ticks.map((tick, index) => (
                  <span
                    key={tick}
                    class={index % 3 === 1 ? undefined : 'minor'}
                    style={{ left: percent(scale, tick) }}
                  >
                    {formatNumber(tick)}
                  </span>
                ))}
              </div>
            </th>
            <th scope="col" class="number end">
              Log end
            </th>
          </tr>
        </thead>
        <tbody>
          {replicas
            .toSorted((a, b) => a.broker - b.broker)
            .map((replica) => (
              <ReplicaRow key={replica.broker} replica={replica} watched={watched} scale={scale} />
            ))}
        </tbody>
      </table>
    </div>
  );
}

function ReplicaRow(props: { replica: Replica; watched: WatchedPartition; scale: Scale }): VNode {
  const { replica, watched, scale } = props;
  const { broker, isInSync, logEndOffset } = replica;
  const { leader, highWatermark, lastEnds, marks } = watched;
  const end = lastEnds.get(broker);
  // While a new leader is not yet sure of the high watermark, the last one still holds.
  const mark = marks.at(-1)?.offset;
  const isStale = logEndOffset === null;
  const [role, roleName] =
    broker === leader ? ['leader', 'Leader'] : isInSync ? ['follower', 'In sync'] : ['out', 'Out of sync'];
  const words = describePosition(logEndOffset, end, highWatermark);
  const isLevel = !isStale && logEndOffset >= (highWatermark ?? 0);
  // A few records past the high watermark would be too thin to see.
  const isPast = !isStale && mark !== undefined && logEndOffset > mark;
  const leastWidth = isPast ? `calc(${percent(scale, mark)} + 6px)` : '0px';
  return (
    <tr>
      <th scope="row">Broker {broker}</th>
      <td class={`role ${role}`}>{roleName}</td>
      <td class="drawing">
        <div class="track">
          <i
            class={isStale ? 'stale' : 'uncommitted'}
            style={{ width: `max(${percent(scale, end ?? scale.from)}, ${leastWidth})` }}
          />
          {!isStale && (
            <i class="committed" style={{ width: percent(scale, Math.min(logEndOffset, mark ?? 0)) }} />
          )}
          {scale.ticks.map((tick) => (
            <i key={tick} class="tick" style={{ left: percent(scale, tick) }} />
          ))}
          {mark !== undefined && <i class="watermark" style={{ left: percent(scale, mark) }} />}
          <span class={isLevel ? 'unseen' : 'remark'}>{words}</span>
        </div>
      </td>
      <td class={isStale ? 'number muted' : 'number'}>{formatNumber(end ?? null)}</td>
    </tr>
  );
}

function describePosition(
  end: number | null,
  lastEnd: number | undefined,
  highWatermark: number | null,
): string {
  if (end === null) {
    const behindCount = lastEnd === undefined || highWatermark === null ? 0 : highWatermark - lastEnd;
    return behindCount > 0 ? `No answer, ${formatNumber(behindCount)} behind` : 'No answer';
  }
  if (highWatermark === null) return 'The high watermark is not known';
  if (end === highWatermark) return 'At the high watermark';
  return end > highWatermark
    ? `${formatNumber(end - highWatermark)} past the high watermark`
    : `${formatNumber(highWatermark - end)} behind`;
}
