import type { Cluster } from '../cluster/cluster.ts';
import type { Lifetime } from '../cluster/lifetime.ts';
import { listOffsets, wireTimestamp } from '../cluster/list-offsets.ts';
import { namePartition, unknownPartition } from '../errors.ts';
import { checkArray, checkNames, integer, nonNegative } from '../options.ts';
import { partitionKey } from '../partitions.ts';
import type { Assignment, IsolationLevel, OffsetQuery, Position, SeekTarget } from '../types.ts';
import { AssignedPartition } from './assigned-partition.ts';

/** Checks a target, and tells one that names its offset from one that must be looked up. */
export function parseTarget(target: SeekTarget): { position: Position } | { query: OffsetQuery } {
  if (typeof target === 'number') return parseTarget({ offset: target });
  if (typeof target !== 'object' || !('offset' in target)) {
    wireTimestamp(target);
    return { query: target };
  }
  checkNames('A position', target, ['offset', 'leaderEpoch']);
  const leaderEpoch =
    target.leaderEpoch === undefined ? undefined : integer('leaderEpoch', target.leaderEpoch, 0);
  return { position: { offset: nonNegative('offset', target.offset), leaderEpoch } };
}

/** Finds the partitions of an assignment, and where each starts. */
export async function resolveAssignments(
  cluster: Cluster,
  lifetime: Lifetime,
  assignments: readonly Assignment[],
  isolationLevel?: IsolationLevel,
): Promise<Map<string, AssignedPartition>> {
  checkArray('assignments', assignments);
  const resolved = await Promise.all(
    assignments.map((assignment) => resolveOne(cluster, lifetime, assignment, isolationLevel)),
  );
  const assigned = new Map<string, AssignedPartition>();
  for (const state of resolved.flat()) {
    if (assigned.has(partitionKey(state))) {
      throw new RangeError(`${namePartition(state.topic, state.partition)} is assigned twice`);
    }
    assigned.set(partitionKey(state), state);
  }
  return assigned;
}

async function resolveOne(
  cluster: Cluster,
  lifetime: Lifetime,
  assignment: Assignment,
  isolationLevel: IsolationLevel | undefined,
): Promise<AssignedPartition[]> {
  checkNames('An assignment', assignment, ['topic', 'partition', 'from']);
  const { topic, partition: only, from = 'earliest' } = assignment;
  if (only !== undefined) integer('partition', only, 0);
  const target = parseTarget(from);
  const { id, partitions: all } = await cluster.topic(topic, { maxAgeMs: 0 });
  if (only !== undefined && only >= all.length) throw unknownPartition(topic, only, all.length);

  const partitions = only === undefined ? all.map(({ partition }) => partition) : [only];
  if ('position' in target) {
    return partitions.map((partition) => new AssignedPartition({ topic, partition }, id, target.position));
  }
  const timeoutMs = cluster.settings.requestTimeoutMs;
  const lookup = { topic, partitions, query: target.query, timeoutMs, isolationLevel };
  const listed = await listOffsets(cluster, lifetime, lookup);
  return listed.map(
    ({ partition, offset }) =>
      new AssignedPartition({ topic, partition }, id, { offset, leaderEpoch: undefined }),
  );
}
