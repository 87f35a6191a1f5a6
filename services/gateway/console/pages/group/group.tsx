import type { VNode } from 'preact';
import { groupPath, request } from '../../api/request.ts';
import type { Group, Member } from '../../api/types.ts';
import { formatClock } from '../../format.ts';
import { GROUP_INTERVAL_MS, MAX_CHART_POINTS } from '../../limits.ts';
import { revealControls } from '../../records/display.ts';
import { usePoll } from '../../state/poll.ts';
import { href } from '../../state/route.ts';
import { Card, Empty, NumberCell, PagedTable, PageHeading } from '../../ui/layout.tsx';
import { Dated, PollStatus } from '../../ui/status.tsx';
import { LagChart, type LagPoint } from './lag-chart.tsx';
import { listSome, StateBadge, totalLag } from './summary.tsx';

interface Watched {
  readonly group: Group;
  readonly points: readonly LagPoint[];
}

async function look(name: string, last: Watched | undefined, signal: AbortSignal): Promise<Watched> {
  const group = await request<Group>(groupPath(name), { signal });
  // A partial sum would be drawn as a drop in lag.
  const fresh = group.isLagKnown ? [{ atMs: Date.now(), lag: group.lag }] : [];
  return { group, points: [...(last?.points ?? []), ...fresh].slice(-MAX_CHART_POINTS) };
}

export function GroupPage({ name }: { readonly name: string }): VNode {
  const polled = usePoll<Watched>((signal, last) => look(name, last, signal), {
    intervalMs: GROUP_INTERVAL_MS,
  });
  const { group, points = [] } = polled.data ?? {};
  return (
    <>
      <PageHeading title={revealControls(name)} parent={{ name: 'Groups', href: href(['groups']) }}>
        {group && polled.staleAtMs === undefined && <StateBadge state={group.state} />}
      </PageHeading>
      <PollStatus polled={polled} />
      {group && (
        <Dated polled={polled}>
          <Card
            title="Lag"
            aside={
              <span class="muted">
                <strong class="figure">{totalLag(group)}</strong> not yet committed
              </span>
            }
          >
            <LagChart points={points} />
          </Card>
          <Offsets offsets={group.offsets} />
          <Members members={group.members} />
        </Dated>
      )}
    </>
  );
}

function Offsets({ offsets }: Pick<Group, 'offsets'>): VNode {
  const mostLag = offsets.reduce((most, { lag }) => Math.max(most, lag ?? 0), 1);
  const row = ({ topic, partition, offset, highWatermark, lag }: Group['offsets'][number]): VNode => (
    <tr key={`${topic}/${partition}`}>
      <th scope="row">
        <a
          href={href(['topics', topic, 'records'], {
            from: 'offset',
            partition,
            offset: offset ?? Math.max((highWatermark ?? 0) - (lag ?? 0), 0),
          })}
        >
          {topic}
        </a>
      </th>
      <NumberCell value={partition} />
      {offset === null ? <td class="number">none</td> : <NumberCell value={offset} />}
      <NumberCell value={highWatermark} />
      <NumberCell value={lag} />
      <td class="share">
        <span style={{ width: `${(100 * (lag ?? 0)) / mostLag}%` }} />
      </td>
    </tr>
  );
  const columns = ['Topic', '#Partition', '#Committed offset', '#High watermark', '#Lag', 'Relative lag'];
  return (
    <Card title="Offsets">
      {offsets.length === 0 ? (
        <Empty title="No offsets">The group reads no topic that you can see.</Empty>
      ) : (
        <PagedTable label="Offsets" columns={columns} items={offsets} row={row} />
      )}
    </Card>
  );
}

function Members({ members }: Pick<Group, 'members'>): VNode {
  const row = ({
    id,
    protocol,
    clientId = '',
    clientHost = '',
    leaseExpiresAt = '',
    partitions,
  }: Member): VNode => (
    <tr key={id}>
      <th scope="row">{revealControls(id)}</th>
      <td>{protocol === 'kafka' ? 'Kafka' : 'HTTP'}</td>
      <td class="names">
        {protocol === 'kafka'
          ? revealControls(`${clientId} at ${clientHost}`)
          : `A lease until ${formatClock(Date.parse(leaseExpiresAt))}`}
      </td>
      <td class="names">
        {revealControls(listSome(partitions.map(({ topic, partition }) => `${topic}/${partition}`)))}
      </td>
    </tr>
  );
  return (
    <Card title="Members">
      {members.length === 0 ? (
        <Empty title="No members">No consumer has joined, and no worker holds a lease.</Empty>
      ) : (
        <PagedTable
          label="Members"
          columns={['Member', 'Protocol', 'Client', 'Partitions']}
          items={members}
          row={row}
        />
      )}
    </Card>
  );
}
