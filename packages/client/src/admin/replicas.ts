import {
  AlterPartitionReassignments,
  DescribeLogDirs,
  ElectLeaders,
  ErrorCode,
  errorName,
  ListPartitionReassignments,
} from '@highwater/protocol';
import { brokerError } from '../errors.ts';
import { checkArray, integer, oneOf } from '../options.ts';
import { byTopic, comparePartitions } from '../partitions.ts';
import type { TopicPartition } from '../types.ts';
import { type AdminCall, checkPartitions, partitionError } from './admin-call.ts';
import type { LogDirDescription, PartitionMove, Reassignment } from './types.ts';

/** In the order of Kafka's ids. */
const ELECTION_TYPES = ['preferred', 'unclean'] as const;

export function reassignPartitions(call: AdminCall, moves: readonly PartitionMove[]): Promise<void> {
  checkPartitions('moves', moves, ['replicas']);
  const topics = byTopic(moves, ({ partition, replicas }) => {
    if (replicas !== null) checkArray('replicas', replicas);
    return {
      partitionIndex: partition,
      replicas: replicas?.map((id) => integer('A broker id', id, 0)) ?? null,
    };
  });
  const action = 'Reassigning partitions';
  return call.change(
    action,
    AlterPartitionReassignments,
    { topics, timeoutMs: call.timeoutMs },
    (response) => {
      if (response.errorCode !== ErrorCode.NONE)
        throw brokerError(response.errorCode, action, response.errorMessage);
      for (const { name, partitions } of response.responses) {
        for (const { partitionIndex, errorCode, errorMessage } of partitions) {
          if (errorCode !== ErrorCode.NONE)
            throw partitionError(name, partitionIndex, errorCode, errorMessage);
        }
      }
    },
  );
}

export function listReassignments(call: AdminCall): Promise<Reassignment[]> {
  const action = 'Listing reassignments';
  return call.change(
    action,
    ListPartitionReassignments,
    { topics: null, timeoutMs: call.timeoutMs },
    (response) => {
      if (response.errorCode !== ErrorCode.NONE)
        throw brokerError(response.errorCode, action, response.errorMessage);
      return response.topics
        .flatMap(({ name, partitions }) =>
          partitions.map(({ partitionIndex, replicas, addingReplicas, removingReplicas }) => ({
            topic: name,
            partition: partitionIndex,
            replicas,
            adding: addingReplicas,
            removing: removingReplicas,
          })),
        )
        .sort(comparePartitions);
    },
  );
}

export function electLeaders(
  call: AdminCall,
  type: unknown,
  partitions: readonly TopicPartition[],
): Promise<void> {
  const electionType = ELECTION_TYPES.indexOf(oneOf('type', type, ELECTION_TYPES));
  checkPartitions('partitions', partitions);
  const topicPartitions = byTopic(partitions, ({ partition }) => partition).map((each) => ({
    topic: each.name,
    partitions: each.partitions,
  }));
  const action = 'Electing leaders';
  return call.change(
    action,
    ElectLeaders,
    { electionType, topicPartitions, timeoutMs: call.timeoutMs },
    (response) => {
      if (response.errorCode !== ErrorCode.NONE) throw brokerError(response.errorCode, action);
      for (const { topic, partitionResult } of response.replicaElectionResults) {
        for (const { partitionId, errorCode, errorMessage } of partitionResult) {
          if (errorCode === ErrorCode.NONE || errorCode === ErrorCode.ELECTION_NOT_NEEDED) continue;
          throw partitionError(topic, partitionId, errorCode, errorMessage);
        }
      }
    },
  );
}

export function describeLogDirs(call: AdminCall, broker: number): Promise<LogDirDescription[]> {
  integer('broker', broker, 0);
  return call.scope.retry('Describing data folders', call.timeoutMs, async (signal) => {
    const response = await call.requestAlone(
      await call.liveBroker(broker),
      DescribeLogDirs,
      { topics: null },
      signal,
    );
    if (response.errorCode !== ErrorCode.NONE) throw brokerError(response.errorCode, `Broker ${broker}`);
    return response.results.map(({ errorCode, logDir, totalBytes, usableBytes, topics }) => ({
      path: logDir,
      error: errorCode === ErrorCode.NONE ? null : errorName(errorCode),
      totalBytes: totalBytes < 0 ? undefined : totalBytes,
      usableBytes: usableBytes < 0 ? undefined : usableBytes,
      replicas: topics
        .flatMap(({ name, partitions }) =>
          partitions.map((each) => ({
            topic: name,
            partition: each.partitionIndex,
            sizeBytes: each.partitionSize,
          })),
        )
        .sort(comparePartitions),
    }));
  });
}
