import type { VNode } from 'preact';
import { curlHello, UNREACHABLE } from '../api/request.ts';
import { currentLogin } from '../api/session.ts';
import type { Health } from '../api/types.ts';
import { countOf, formatNumber } from '../format.ts';
import { HEALTH_INTERVAL_MS } from '../limits.ts';
import { type Polled, useGet } from '../state/poll.ts';
import { href } from '../state/route.ts';
import { Card, Empty, NumberCell, PagedTable, PageHeading } from '../ui/layout.tsx';
import { Badge, Dated, Notice, PollStatus, ProblemBadge, Tile } from '../ui/status.tsx';

export function ClusterPage({ health }: { readonly health: Polled<Health> }): VNode {
  const ready = useGet<object>('readyz', HEALTH_INTERVAL_MS);
  const { data } = health;
  const current = health.staleAtMs === undefined ? data : undefined;
  // Health covers the topics that exist. Readiness adds whether there are brokers enough for the first.
  const refusal = current && ready.problem?.code !== UNREACHABLE ? ready.problem : undefined;
  const isWritable = current?.status === 'healthy' || current?.status === 'degraded';
  const note = data && (
    <>
      <code>{data.id}</code>
      {data.featureLevel !== null && ` · feature level ${data.featureLevel}`}
    </>
  );
  return (
    <>
      <PageHeading title="Cluster" note={note}>
        {(current?.unwritableCount ?? 0) > 0 && <Badge tone="bad">Refusing writes</Badge>}
        {refusal && <Badge tone="bad">Not ready</Badge>}
        {isWritable && current.unwritableCount === 0 && ready.data && !ready.problem && (
          <Badge tone="good">Ready for writes</Badge>
        )}
      </PageHeading>
      <PollStatus polled={health} />
      {refusal && <Notice tone="bad">{refusal.message}</Notice>}
      {data && (
        <Dated polled={health}>
          {data.problems.map((problem) => (
            <Notice key={problem} tone={data.status === 'failing' ? 'bad' : 'warn'}>
              {problem}
            </Notice>
          ))}
          <Figures health={data} isCurrent={current !== undefined} />
          <Brokers health={data} />
          <Trouble health={data} />
        </Dated>
      )}
    </>
  );
}

function Figures({ health, isCurrent }: { health: Health; isCurrent: boolean }): VNode {
  const { brokers, hasActiveController, topicCount, partitionCount } = health;
  const { underReplicatedCount, unwritableCount, offlineCount } = health;
  const liveCount = brokers.filter(({ isLive }) => isLive).length;
  const downCount = brokers.length - liveCount;
  const allLive = isCurrent ? 'All are live' : 'All were live';
  return (
    <dl class="tiles">
      <Tile
        label="Brokers"
        value={`${liveCount} of ${brokers.length}`}
        note={downCount > 0 ? <Badge tone="bad">{downCount} down</Badge> : allLive}
      />
      <Tile
        label="Controller"
        value={hasActiveController === null ? 'unknown' : hasActiveController ? 'Active' : 'None'}
        note={
          hasActiveController === false ? <Badge tone="bad">No failover</Badge> : 'Replaces failed leaders'
        }
      />
      <Tile
        label="Topics"
        value={formatNumber(topicCount)}
        note={`${countOf(partitionCount, 'partition')}, counting internal ones`}
      />
      <Tile
        label="Under-replicated"
        value={formatNumber(underReplicatedCount)}
        note={
          underReplicatedCount > 0 ? <Badge tone="warn">Fewer copies</Badge> : 'Partitions that lack a copy'
        }
      />
      <Tile
        label="Refusing writes"
        value={formatNumber(unwritableCount)}
        note={
          (unwritableCount ?? 0) > 0 ? <Badge tone="bad">Writes fail</Badge> : 'Partitions that fail acks=all'
        }
      />
      <Tile
        label="Offline"
        value={formatNumber(offlineCount)}
        note={offlineCount > 0 ? <Badge tone="bad">No leader</Badge> : 'Partitions without a leader'}
      />
    </dl>
  );
}

function BrokerBadge({ broker }: { readonly broker: Health['brokers'][number] }): VNode {
  if (broker.state === 'down') return <Badge tone="bad">Down</Badge>;
  if (broker.state === 'unreachable') return <Badge tone="bad">No answer</Badge>;
  if (broker.isDiskFull === true) return <Badge tone="bad">Disk full</Badge>;
  if (broker.inSyncCount < broker.replicaCount) return <Badge tone="warn">Catching up</Badge>;
  return <Badge tone="good">Live</Badge>;
}

function Brokers({ health }: { readonly health: Health }): VNode {
  const row = (broker: Health['brokers'][number]): VNode => {
    const { id, host, port, rack, leaderCount, replicaCount, inSyncCount } = broker;
    return (
      <tr key={id}>
        <th scope="row" class="whole-words">
          Broker {id}
        </th>
        <td>
          <BrokerBadge broker={broker} />
        </td>
        <td class="whole-words">{host === null || port === null ? '–' : <code>{`${host}:${port}`}</code>}</td>
        <td>{rack ?? '–'}</td>
        <NumberCell value={leaderCount} />
        <NumberCell value={replicaCount} />
        <NumberCell value={inSyncCount} />
      </tr>
    );
  };
  const columns = ['Broker', 'State', 'Address', 'Rack', '#Leads', '#Replicas', '#In sync'];
  const scope = currentLogin() && <span class="muted">Counts cover the topics that you may describe</span>;
  return (
    <Card title="Brokers" aside={scope}>
      <PagedTable label="Brokers" columns={columns} items={health.brokers} row={row} />
    </Card>
  );
}

function Trouble({ health }: { readonly health: Health }): VNode {
  const { unhealthyPartitions: listed, unhealthyCount: total, topicCount } = health;
  if (listed.length === 0 && topicCount === 0) {
    return (
      <Card title="Get started">
        <Empty title="No topics yet" command={curlHello()}>
          <a href={href(['topics'])}>Create one</a>, or store a record, which creates its topic:
        </Empty>
      </Card>
    );
  }
  const row = ({ topic, partition, leader, replicas, isr, problem }: (typeof listed)[number]): VNode => (
    <tr key={`${topic}/${partition}`}>
      <th scope="row">
        <a href={href(['topics', topic], { first: partition })}>{topic}</a>
      </th>
      <NumberCell value={partition} />
      <td>
        <ProblemBadge problem={problem} />
      </td>
      <td>{leader ?? 'None'}</td>
      <td>{isr.join(', ') || 'None'}</td>
      <td>{replicas.filter((id) => !isr.includes(id)).join(', ') || 'None'}</td>
    </tr>
  );
  return (
    <Card
      title="Partitions that need attention"
      aside={
        total > listed.length && (
          <span class="muted">
            The first {listed.length} of {formatNumber(total)}
          </span>
        )
      }
    >
      {total === 0 ? (
        <Empty title="None">Every partition has a leader, and every replica is in sync.</Empty>
      ) : (
        <PagedTable
          label="Partitions"
          columns={['Topic', '#Partition', 'State', 'Leader', 'In sync', 'Out of sync']}
          items={listed}
          row={row}
        />
      )}
    </Card>
  );
}
