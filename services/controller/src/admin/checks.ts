import {
  type ClusterView,
  isCoordinatorTopic,
  type PartitionState,
  quote,
  TOPIC_SETTINGS,
  type TopicIdentity,
  type TopicState,
} from '@highwater/metadata';
import { ErrorCode } from '@highwater/protocol';
import { type Refusal, refuse } from '../decisions/decision.ts';

/** Retention on a coordinator's topic would delete state that is in use. */
export function coordinatorTopicProblem(
  topic: TopicIdentity,
  settings: ReadonlyMap<string, string>,
): Refusal | undefined {
  if (!isCoordinatorTopic(topic) || settings.get(TOPIC_SETTINGS.cleanupPolicy.name) === 'compact')
    return undefined;
  return refuse(ErrorCode.INVALID_CONFIG, `${topic.name} needs cleanup.policy=compact`);
}

export function findTopic(cluster: ClusterView, name: string): TopicState | Refusal {
  return (
    cluster.topicsByName.get(name) ??
    refuse(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, `There is no topic ${quote(name)}`)
  );
}

/** The refusals leave out the topic's name, which a response would repeat for each of thousands of partitions. */
export function findPartition(cluster: ClusterView, name: string, index: number): PartitionState | Refusal {
  const topic = cluster.topicsByName.get(name);
  if (topic === undefined) return refuse(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, 'There is no such topic');
  return (
    topic.partitions[index] ??
    refuse(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, `The topic has no partition ${index}`)
  );
}

/** A request that names one thing twice is ambiguous. Returns a check that refuses every mention of such a key. */
export function repeatCheck(keys: readonly string[]): (key: string) => Refusal | undefined {
  const seen = new Set<string>();
  const repeated = new Set<string>();
  for (const key of keys) (seen.has(key) ? repeated : seen).add(key);
  return (key) =>
    repeated.has(key)
      ? refuse(ErrorCode.INVALID_REQUEST, `The request names ${quote(key)} twice`)
      : undefined;
}
