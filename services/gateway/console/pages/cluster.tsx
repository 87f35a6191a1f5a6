import type { VNode } from 'preact';
import { curl, request, UNREACHABLE } from '../api/request.ts';
import { currentLogin } from '../api/session.ts';
import type { Cluster, Health } from '../api/types.ts';
import { countOf, formatNumber } from '../format.ts';
import { HEALTH_INTERVAL_MS } from '../limits.ts';
import { type Polled, usePoll } from '../state/poll.ts';
import { href } from '../state/route.ts';
import { Card, Empty, NumberCell, PagedTable, PageHeading } from '../ui/layout.tsx';
import { Badge, Notice, PollStatus, Tile } from '../ui/status.tsx';

const PACE = { intervalMs: HEALTH_INTERVAL_MS };

export function ClusterPage({ health }: { readonly health: Polled<Health> }): VNode {
  const cluster = usePoll((signal) => request<Cluster>('v1/cluster', { signal }), PACE).data;
  const ready = usePoll((signal) => request<object>('readyz', { signal }), PACE);
  const refusal = ready.problem?.code === UNREACHABLE ? undefined : ready.problem;
  return (
    <>
      <PageHeading title="Cluster" note={cluster && <code>{cluster.id}</code>}>
        {refusal && <Badge tone="bad">Not ready</Badge>}
        {ready.data && !ready.problem && <Badge tone="good">Ready for writes</Badge>}
      </PageHeading>
      <PollStatus polled={health} />
      {refusal && !health.problem && <Notice tone="bad">{refusal.message}</Notice>}
      {health.data && (
        <>
          <Figures health={health.data} />
          <Brokers health={health.data} cluster={cluster} />
          <Trouble health={health.data} />
        </>
      )}
    </>
  );
}

function Figures({ health }: { readonly health: Health }): VNode {
  const { brokers, topicCount, partitionCount, underReplicatedCount, offlineCount } = health;
  const liveCount = brokers.filter(({ isLive }) => isLive).length;
  const downCount = brokers.length - liveCount;
  return (
    <dl class="tiles">
      <Tile
        label="Brokers"
        value={`${liveCount} of ${brokers.length}`}
        note={downCount > 0 ? <Badge tone="bad">{downCount} down</Badge> : 'All are live'}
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
        label="Offline"
        value={formatNumber(offlineCount)}
        note={offlineCount > 0 ? <Badge tone="bad">No leader</Badge> : 'Partitions without a leader'}
      />
    </dl>
  );
}

function Brokers({ health, cluster }: { health: Health; cluster: Cluster | undefined }): VNode {
  const row = ({ id, isLive, leaderCount, replicaCount, inSyncCount }: Health['brokers'][number]): VNode => {
    const broker = cluster?.brokers.find((each) => each.id === id);
    const liveBadge =
      inSyncCount < replicaCount ? <Badge tone="warn">Catching up</Badge> : <Badge tone="good">Live</Badge>;
    return (
      <tr key={id}>
        <th scope="row" class="whole-words">
          Broker {id}
        </th>
        <td>{isLive ? liveBadge : <Badge tone="bad">Down</Badge>}</td>
        <td class="whole-words">{broker ? <code>{`${broker.host}:${broker.port}`}</code> : '–'}</td>
        <td>{broker?.rack ?? '–'}</td>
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
  const { unhealthyPartitions: listed, underReplicatedCount, offlineCount, topicCount } = health;
  if (listed.length === 0 && topicCount === 0) {
    return (
      <Card title="Get started">
        <Empty title="No topics yet" command={curl('v1/topics/greetings/records', '{"value": "hello"}')}>
          <a href={href(['topics'])}>Create one</a>, or store a record, which creates its topic:
        </Empty>
      </Card>
    );
  }
  const total = underReplicatedCount + offlineCount;
  const row = ({ topic, partition, leader, replicas, isr }: (typeof listed)[number]): VNode => (
    <tr key={`${topic}/${partition}`}>
      <th scope="row">
        <a href={href(['topics', topic], { first: partition })}>{topic}</a>
      </th>
      <NumberCell value={partition} />
      <td>
        {leader === null ? <Badge tone="bad">Offline</Badge> : <Badge tone="warn">Under-replicated</Badge>}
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
