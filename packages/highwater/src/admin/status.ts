import type { Admin, TopicDescription } from '@highwater/client';
import { formatAddress, sleep, systemClock } from '@highwater/protocol';
import type { ClientFlags } from '../commands/client-command.ts';
import { ExitCode, isKafkaError } from '../failure.ts';
import { printable } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';
import { type Column, fields, table } from '../terminal/table.ts';
import { formatBytes } from '../terminal/units.ts';
import { type ClusterStatus, judge, type Observation } from './judge.ts';
import { DESCRIBE_CLUSTER, ignoring, mapInRounds, report, withSession } from './session.ts';

const POLL_MS = 250;
/** Of partitions and of moves, so that the brokers stay on the screen. The JSON has them all. */
const MAX_ROWS = 20;

export interface StatusFlags extends ClientFlags {
  readonly check?: boolean;
  readonly waitMs?: number;
}

export async function showStatus(flags: StatusFlags): Promise<void> {
  const status = await withSession(flags, [DESCRIBE_CLUSTER], ({ admin }) =>
    awaitHealth(admin, flags.waitMs ?? 0),
  );
  if (!status.isHealthy && (flags.check === true || flags.waitMs !== undefined))
    process.exitCode = ExitCode.FOUND_PROBLEM;
  await report(flags, status, () => describe(status));
}

/** The first status that is healthy, or the last. A cluster that cannot be reached is waited for too. */
async function awaitHealth(admin: Admin, waitMs: number): Promise<ClusterStatus> {
  if (waitMs === 0) return judge(await observe(admin));
  const deadlineMs = performance.now() + waitMs;
  const progress = new Progress({ label: 'Waiting', unit: 'partitions in sync' });
  try {
    for (;;) {
      const status = await observe(admin).then(judge, (error: unknown) => {
        if (isKafkaError(error) && error.retriable && performance.now() < deadlineMs) return undefined;
        throw error;
      });
      if (status !== undefined) {
        if (status.isHealthy || performance.now() >= deadlineMs) return status;
        progress.totalCount = status.partitionCount;
        progress.count = status.partitionCount - status.unhealthyPartitions.length;
      }
      await sleep(systemClock, POLL_MS);
    }
  } finally {
    progress.end();
  }
}

async function observe(admin: Admin): Promise<Observation> {
  const problems: string[] = [];
  const noting =
    (subject: string) =>
    (error: unknown): undefined => {
      if (!isKafkaError(error) || error.code === 'CLUSTER_AUTHORIZATION_FAILED') throw error;
      problems.push(`${subject}: ${error.message}`);
    };
  await admin.describeCluster();
  // A broker answers this only once its metadata is as new as the controller's, so what follows is not stale.
  const moves = (await admin.listReassignments().catch(noting('No controller answers'))) ?? [];
  const [{ id, brokers }, topics] = await Promise.all([admin.describeCluster(), admin.describeTopics()]);
  const sizeBytes = new Map<number, number>();
  const unlisted = new Set<string>();
  await mapInRounds(brokers, async (broker) => {
    const folders = await admin
      .describeLogDirs(broker.id)
      .catch(noting(`Broker ${broker.id} does not answer`));
    if (folders === undefined) return;
    for (const { path, error } of folders)
      if (error !== null) problems.push(`Broker ${broker.id} cannot use ${path}: ${error}`);
    for (const { topic } of folders.flatMap(({ replicas }) => replicas)) unlisted.add(topic);
    sizeBytes.set(
      broker.id,
      folders.flatMap(({ replicas }) => replicas).reduce((sum, replica) => sum + replica.sizeBytes, 0),
    );
  });
  for (const { name } of topics) unlisted.delete(name);
  // Either they have just been created, or the user may not see them and they could be in any state.
  await admin
    .describeTopics([...unlisted].slice(0, 1))
    .catch(ignoring('UNKNOWN_TOPIC_OR_PARTITION'))
    .catch(noting('Not every topic can be checked'));
  const minIsr = new Map<string, number>();
  await mapInRounds(topics.filter(lacksReplica), async ({ name }) => {
    const settings = await admin
      .describeConfigs({ topic: name })
      .catch(ignoring('UNKNOWN_TOPIC_OR_PARTITION'))
      .catch(ignoring('TOPIC_AUTHORIZATION_FAILED'))
      .catch(noting('A min.insync.replicas is not known'));
    minIsr.set(name, Number(settings?.find((entry) => entry.name === 'min.insync.replicas')?.value ?? 0));
  });
  return { id, brokers, topics, moves, sizeBytes, minIsr, problems };
}

function lacksReplica({ partitions }: TopicDescription): boolean {
  return partitions.some(({ replicas, isr }) => isr.length < replicas.length);
}

function describe(status: ClusterStatus): string[] {
  const { brokers, unhealthyPartitions, moves, problems } = status;
  const downCount = brokers.filter(({ isLive }) => !isLive).length;
  const counts = [
    `${status.offlineCount} offline`,
    `${status.underMinIsrCount} under min ISR`,
    `${status.underReplicatedCount} under-replicated`,
    `${moves.length} moving`,
  ];
  return [
    ...fields([
      ['Cluster', status.id],
      ['Health', status.isHealthy ? 'healthy' : 'NOT HEALTHY'],
      ['Brokers', `${brokers.length - downCount} up, ${downCount} down`],
      ['Topics', status.topicCount],
      ['Partitions', `${status.partitionCount} with the cluster's own: ${counts.join(', ')}`],
    ]),
    ...problems.map(printable),
    '',
    ...table(brokers, [
      ['BROKER', (broker) => broker.id],
      ['STATE', (broker) => (broker.isLive ? 'up' : 'down')],
      [
        'ADDRESS',
        ({ host, port }) => (host === null || port === null ? null : formatAddress({ host, port })),
      ],
      ['RACK', (broker) => broker.rack],
      ['LEADERS', (broker) => broker.leaderCount],
      ['REPLICAS', (broker) => broker.replicaCount],
      ['SIZE', ({ sizeBytes }) => (sizeBytes === null ? null : formatBytes(sizeBytes)), 'right'],
    ]),
    ...section(unhealthyPartitions, [
      ['TOPIC', (row) => row.topic],
      ['PARTITION', (row) => row.partition],
      ['LEADER', (row) => row.leader],
      ['REPLICAS', (row) => row.replicas],
      ['ISR', (row) => row.isr],
      [
        'PROBLEM',
        (row) => (row.leader === null ? 'offline' : row.isUnderMinIsr ? 'under min ISR' : 'under-replicated'),
      ],
    ]),
    ...section(moves, [
      ['MOVING', (row) => row.topic],
      ['PARTITION', (row) => row.partition],
      ['REPLICAS', (row) => row.replicas],
      ['ADDING', (row) => row.adding],
      ['REMOVING', (row) => row.removing],
    ]),
  ];
}

function section<Row>(rows: readonly Row[], columns: readonly Column<Row>[]): string[] {
  if (rows.length === 0) return [];
  const more = rows.length > MAX_ROWS ? [`and ${rows.length - MAX_ROWS} more, which --json lists`] : [];
  return ['', ...table(rows.slice(0, MAX_ROWS), columns), ...more];
}
