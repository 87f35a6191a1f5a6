import {
  type Health,
  healthOf,
  observeCluster,
  type PartitionProblem,
  type Reassignment,
} from '@highwater/client';
import { sleep, systemClock } from '@highwater/runtime/core';
import { formatAddress } from '@highwater/transport';
import type { ClientFlags } from '../flags/connection.ts';
import { ExitCode, ignoring, isKafkaError } from '../terminal/failure.ts';
import { printable } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';
import { type Column, fields, table } from '../terminal/table.ts';
import { formatBytes } from '../terminal/units.ts';
import { DESCRIBE_CLUSTER, mapLimited, report, type Session, withSession } from './session.ts';

const POLL_MS = 250;
/** Of partitions and of moves, so that the brokers stay on the screen. The JSON has them all. */
const MAX_ROWS = 20;

const OFFLINE_ADVICE =
  'Start the brokers of the offline partitions. If their data is gone for good, see what it costs to go on without it: highwater cluster accept-loss';

const PROBLEM_NAMES: Readonly<Record<PartitionProblem, string>> = {
  offline: 'offline',
  leader_unreachable: 'leader does not answer',
  disk_full: 'disk full',
  under_min_isr: 'under min ISR',
  follower_unreachable: 'waits for a follower',
  under_replicated: 'under-replicated',
};

/** The HTTP API's health, and what only a user who may describe the cluster can learn. */
interface ClusterStatus extends Health {
  readonly brokers: (Health['brokers'][number] & { readonly sizeBytes: number | null })[];
  readonly moves: readonly Reassignment[];
}

export interface StatusFlags extends ClientFlags {
  readonly check?: boolean;
  readonly waitMs?: number;
}

export async function showStatus(flags: StatusFlags): Promise<void> {
  const status = await withSession(flags, [DESCRIBE_CLUSTER], (session) =>
    awaitHealth(session, flags.waitMs ?? 0),
  );
  if (!status.isHealthy && (flags.check === true || flags.waitMs !== undefined))
    process.exitCode = ExitCode.FOUND_PROBLEM;
  await report(flags, status, () => describe(status));
}

/** The first status that is healthy, or the last. A cluster that cannot be reached is waited for too. */
async function awaitHealth(session: Session, waitMs: number): Promise<ClusterStatus> {
  if (waitMs === 0) return statusOf(session);
  const deadlineMs = systemClock.monotonicMs() + waitMs;
  const progress = new Progress({ label: 'Waiting', unit: 'partitions in sync' });
  try {
    for (;;) {
      const status = await statusOf(session).catch((error: unknown) => {
        if (isKafkaError(error) && error.retriable && systemClock.monotonicMs() < deadlineMs)
          return undefined;
        throw error;
      });
      if (status !== undefined) {
        if (status.isHealthy || systemClock.monotonicMs() >= deadlineMs) return status;
        progress.totalCount = status.partitionCount;
        progress.count = status.partitionCount - status.unhealthyPartitions.length;
      }
      await sleep(systemClock, POLL_MS);
    }
  } finally {
    progress.end();
  }
}

async function statusOf({ admin, cluster }: Session): Promise<ClusterStatus> {
  const faults: string[] = [];
  const unknowns: string[] = [];
  const noting =
    (sentences: string[], subject: string) =>
    (error: unknown): undefined => {
      if (!isKafkaError(error) || error.code === 'CLUSTER_AUTHORIZATION_FAILED') throw error;
      sentences.push(`${subject}: ${error.message}`);
    };
  await admin.describeCluster();
  // A broker answers this only once its metadata is as new as the controller's, so what follows is not stale.
  const moves = await admin.listReassignments().catch(noting(faults, 'No controller answers'));
  const observation = await observeCluster(cluster, { patienceMs: cluster.settings.requestTimeoutMs });
  const sizeBytes = new Map<number, number>();
  const unlisted = new Set<string>();
  const answering = observation.brokers.filter(({ isFenced, failure }) => !isFenced && failure === null);
  await mapLimited(answering, async ({ id }) => {
    const folders = await admin
      .describeLogDirs(id)
      .catch(noting(faults, `Broker ${id} does not answer for its disk`));
    if (folders === undefined) return;
    for (const { path, error } of folders)
      if (error !== null) faults.push(`Broker ${id} cannot use ${path}: ${error}`);
    for (const { topic } of folders.flatMap(({ replicas }) => replicas)) unlisted.add(topic);
    sizeBytes.set(
      id,
      folders.flatMap(({ replicas }) => replicas).reduce((sum, replica) => sum + replica.sizeBytes, 0),
    );
  });
  for (const { name } of observation.topics) unlisted.delete(name);
  // Either they have just been created, or the user may not see them and they could be in any state.
  await admin
    .describeTopics([...unlisted].slice(0, 1))
    .catch(ignoring('UNKNOWN_TOPIC_OR_PARTITION'))
    .catch(noting(unknowns, 'Not every topic can be checked'));
  const health = healthOf({ ...observation, hasControllerAnswered: moves !== undefined, faults, unknowns });
  const brokers = health.brokers.map((broker) => ({
    ...broker,
    sizeBytes: sizeBytes.get(broker.id) ?? null,
  }));
  return { ...health, brokers, moves: moves ?? [] };
}

function describe(status: ClusterStatus): string[] {
  const { brokers, unhealthyPartitions, moves, problems } = status;
  const downCount = brokers.filter(({ isLive }) => !isLive).length;
  const counts = [
    `${status.offlineCount} offline`,
    `${status.underMinIsrCount ?? 'unknown'} under min ISR`,
    `${status.underReplicatedCount} under-replicated`,
    `${moves.length} moving`,
  ];
  return [
    ...fields([
      ['Cluster', status.id],
      ['Health', status.isHealthy ? 'healthy' : `NOT HEALTHY: ${status.summary}`],
      ['Controller', status.hasActiveController === true ? 'active' : 'NONE ACTIVE'],
      ['Feature level', status.featureLevel],
      ['Brokers', `${brokers.length - downCount} up, ${downCount} down`],
      ['Topics', status.topicCount],
      ['Partitions', `${status.partitionCount} with the cluster's own: ${counts.join(', ')}`],
    ]),
    ...problems.map(printable),
    ...(status.offlineCount > 0 ? [OFFLINE_ADVICE] : []),
    '',
    ...table(brokers, [
      ['BROKER', (broker) => broker.id],
      ['STATE', (broker) => broker.state],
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
      ['PROBLEM', (row) => PROBLEM_NAMES[row.problem]],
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
