import {
  CreatePartitions,
  type CreateTopics,
  ErrorCode,
  Metadata,
  type RequestInit,
  ZERO_UUID,
} from '@highwater/protocol';
import { checkTopicName } from '../cluster/cluster.ts';
import { listOffsets } from '../cluster/list-offsets.ts';
import type { MetadataResponse } from '../cluster/metadata-cache.ts';
import {
  brokerError,
  type BrokerResult,
  checkResult,
  KafkaError,
  nameTopic,
  unknownTopic,
} from '../errors.ts';
import { checkNames, integer, show } from '../options.ts';
import type { TopicDescription } from '../types.ts';
import type { AdminCall } from './admin-call.ts';
import type { NewTopic } from './types.ts';

const CLUSTER_DEFAULT = -1;
const MAX_INT16 = 2 ** 15 - 1;
export type CreatableTopic = NonNullable<RequestInit<typeof CreateTopics>['topics']>[number];

export function creatableTopic(topic: NewTopic): CreatableTopic {
  checkNames('A new topic', topic, ['name', 'partitions', 'replicationFactor', 'config']);
  const { name, partitions, replicationFactor, config = {} } = topic;
  checkTopicName(name);
  return {
    name,
    numPartitions: partitions === undefined ? CLUSTER_DEFAULT : integer('partitions', partitions, 1),
    replicationFactor:
      replicationFactor === undefined
        ? CLUSTER_DEFAULT
        : integer('replicationFactor', replicationFactor, 1, MAX_INT16),
    assignments: [],
    configs: Object.entries(config).map(([key, value]) => ({ name: key, value: String(value) })),
  };
}

/** Like `checkResult`. The controller's word that a topic does not exist is final, and is not retried. */
export function checkTopicResult<Result extends BrokerResult>(
  name: string,
  result: Result | undefined,
): Result {
  if (result?.errorCode === ErrorCode.UNKNOWN_TOPIC_OR_PARTITION) throw unknownTopic(name);
  return checkResult(nameTopic(name), result);
}

export async function createPartitions(
  call: AdminCall,
  name: string,
  totalCount: number,
  validateOnly: boolean,
): Promise<TopicDescription> {
  const { cluster, timeoutMs } = call;
  checkTopicName(name);
  const count = integer('totalCount', totalCount, 1);
  const body = { topics: [{ name, count, assignments: null }], timeoutMs, validateOnly };
  const before = await cluster.topic(name, { maxAgeMs: 0, timeoutMs });
  await call
    .rest()
    .change(`Adding partitions to topic ${show(name)}`, CreatePartitions, body, ({ results }) =>
      checkTopicResult(name, results[0]),
    );
  if (validateOnly) return before;
  const grown = await awaitLeaders(call, name, { oldCount: before.partitions.length, totalCount: count });
  await awaitBrokers(call, name, (seen) => (seen?.partitions.length ?? 0) >= count);
  return grown;
}

interface NewPartitions {
  readonly topicId?: string;
  /** How many there were before. Those may be offline, and are not waited for. */
  readonly oldCount?: number;
  readonly totalCount?: number;
}

/** Metadata names a leader before that broker has opened the log, so each leader is asked for its offset. */
export async function awaitLeaders(
  { cluster, lifetime, remainingMs }: AdminCall,
  name: string,
  { topicId = ZERO_UUID, oldCount = 0, totalCount = 1 }: NewPartitions,
): Promise<TopicDescription> {
  const notReady = brokerError(ErrorCode.LEADER_NOT_AVAILABLE, nameTopic(name));
  return lifetime.retry(`Waiting for the leaders of topic ${show(name)}`, remainingMs(), async () => {
    const { response } = await cluster.fetchMetadata([name]);
    // The right to create a topic does not include the right to look at it.
    if (response.topics[0]?.errorCode === ErrorCode.TOPIC_AUTHORIZATION_FAILED)
      return { name, id: topicId, isInternal: false, partitions: [] };
    const topic = cluster.cachedTopic(name);
    if (topic === undefined || (topicId !== ZERO_UUID && topic.id !== topicId)) throw notReady;
    if (topic.partitions.length < totalCount) throw notReady;
    const partitions = topic.partitions.slice(oldCount).map(({ partition }) => partition);
    const lookup = { topic: name, partitions, query: 'latest', timeoutMs: remainingMs() } as const;
    try {
      await listOffsets(cluster, lifetime, lookup);
    } catch (error) {
      throw error instanceof KafkaError && error.code === 'UNKNOWN_TOPIC_OR_PARTITION' ? notReady : error;
    }
    return cluster.cachedTopic(name) ?? topic;
  });
}

export function awaitBrokers(
  call: AdminCall,
  name: string,
  isCurrent: (seen: MetadataResponse['topics'][number] | undefined) => boolean,
): Promise<void> {
  return call.awaitBrokers(Metadata, { topics: [{ name }], allowAutoTopicCreation: false }, ({ topics }) =>
    isCurrent(topics.find(({ errorCode }) => errorCode === ErrorCode.NONE)),
  );
}
