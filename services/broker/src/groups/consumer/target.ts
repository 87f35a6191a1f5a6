/** The target assignment, which the coordinator makes at each epoch of a group, and which members then move to. */
import { createHash } from 'node:crypto';
import type { Environment } from '../../coordinator/state-machine.ts';
import type { Assignee, Assignor, Subscription, Topic } from '../assignors/assignor.ts';
import { PartitionMap, samePartitions } from '../assignors/partition-map.ts';
import { assignRanges } from '../assignors/range.ts';
import { assignUniformly } from '../assignors/uniform.ts';
import { type ConsumerGroup, PARTITION_BYTES } from './group.ts';
import type { Member } from './records.ts';
import { groupSettingsOf } from './settings.ts';

const ASSIGNORS = { uniform: assignUniformly, range: assignRanges } satisfies Record<string, Assignor>;

/** The one that most members ask for. Without a wish, or on a tie, the first in the broker's list. */
export function assignorNameOf(group: ConsumerGroup, { config }: Environment): keyof typeof ASSIGNORS {
  const members = [...group.members.values()];
  const votesFor = (name: string): number =>
    members.filter(({ serverAssignor }) => serverAssignor === name).length;
  return config.consumerAssignors.reduce((best, name) => (votesFor(name) > votesFor(best) ? name : best));
}

/**
 * Makes a new target if the members, their subscriptions or the topics call for one. Unless it `isUrgent`, it keeps to
 * the group's interval between assignments. Returns false if there is no memory for the partitions.
 */
export function updateTarget(group: ConsumerGroup, env: Environment, isUrgent: boolean): boolean {
  const { cluster, memory, nowMs } = env;
  const isOutdated = group.epoch > group.targetEpoch;
  if (!isOutdated && !group.mustReviewTarget && group.layoutVersion === cluster.layoutVersion) return true;
  const sinceMs = Math.abs(nowMs - (group.stored.targetEpoch.get('')?.assignedAtMs ?? 0));
  if (!isUrgent && sinceMs < groupSettingsOf(group.groupId, env).assignmentIntervalMs) return true;

  const topics = new Map<string, Topic>();
  const subscriptions = subscriptionsOf(group, topics, env);
  if (isOutdated || group.mustReviewTarget || !sameTopics(topics, group.topics)) {
    const partitionCount = [...topics.values()].reduce((sum, topic) => sum + topic.partitionCount, 0);
    if (!memory.admit((partitionCount - group.targetedCount) * PARTITION_BYTES, true)) return false;
    assign(group, subscriptions, env);
  }
  group.topics = topics;
  group.layoutVersion = cluster.layoutVersion;
  group.mustReviewTarget = false;
  return true;
}

/** A review that finds nothing to change stores nothing, which is why a failover causes no rebalance. */
function assign(group: ConsumerGroup, subscriptions: readonly Subscription[], env: Environment): void {
  const targets = ASSIGNORS[assignorNameOf(group, env)](subscriptions);
  const changed = subscriptions
    .flatMap(({ members }) => members)
    .filter((member) => !samePartitions(member.previous, targets.get(member) ?? []));
  if (group.epoch === group.targetEpoch) {
    if (changed.length === 0) return;
    group.raiseEpoch(env);
  }
  for (const member of changed)
    group.put('target', member.memberId, { partitions: PartitionMap.of(targets.get(member) ?? []).toList() });
  group.put('targetEpoch', '', { epoch: group.epoch, assignedAtMs: Math.floor(env.nowMs) });
}

/** It looks up the topics of each distinct subscription once, and adds them to `topics`. */
function subscriptionsOf(
  group: ConsumerGroup,
  topics: Map<string, Topic>,
  { cluster }: Environment,
): Subscription[] {
  const lookUp = (name: string): Topic | [] => {
    const found = cluster.topicsByName.get(name);
    if (found === undefined) return [];
    const topic = topics.get(name) ?? { topicId: found.topicId, partitionCount: found.partitions.length };
    topics.set(name, topic);
    return topic;
  };
  const subscriptions = new Map<string, { topics: Topic[]; members: Assignee[] }>();
  for (const [memberId, member] of group.members) {
    const session = group.sessions.get(memberId);
    const key = session?.subscriptionKey ?? subscriptionKeyOf(member);
    if (session !== undefined) session.subscriptionKey = key;
    const subscription = subscriptions.get(key) ?? {
      topics: group.topicNamesOf(member).flatMap(lookUp),
      members: [],
    };
    subscription.members.push({
      memberId,
      instanceId: member.instanceId,
      previous: group.targetOf(memberId),
    });
    subscriptions.set(key, subscription);
  }
  return [...subscriptions.values()];
}

function subscriptionKeyOf({ topicNames, pattern, hiddenTopics }: Member): string {
  return createHash('sha256')
    .update(JSON.stringify([topicNames, pattern, hiddenTopics]))
    .digest('base64');
}

function sameTopics(a: ReadonlyMap<string, Topic>, b: ReadonlyMap<string, Topic>): boolean {
  const isInB = ([name, { topicId, partitionCount }]: [string, Topic]): boolean =>
    b.get(name)?.topicId === topicId && b.get(name)?.partitionCount === partitionCount;
  return a.size === b.size && [...a].every(isInB);
}
