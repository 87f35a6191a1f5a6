/**
 * Shares a group's partitions among its subscribed instances. There are no rounds and nobody waits for anybody:
 * each poll moves whatever can be moved at that moment. A partition has one owner at most, since a move is a single
 * change of the group's state.
 */
import { partitionKey, type TopicDescription } from '@highwater/client';
import { IDLE_MS } from '../limits.ts';
import {
  checkClaimCount,
  type Claim,
  type Group,
  type Instance,
  isLocked,
  isSubscribed,
  uncommittedIdleMs,
} from './group.ts';

/** The start of a subscriber's poll. `topics` are those of its subscription that exist. */
export function join(
  group: Group,
  poller: Instance,
  topics: readonly TopicDescription[],
  nowMs: number,
): void {
  const byName = new Map(topics.map((topic) => [topic.name, topic]));
  poller.claims = poller.claims.filter(({ topic, topicId, partition }) => {
    const now = byName.get(topic);
    // A topic never shrinks, so with the same id it is this gateway's count that is behind.
    return now !== undefined && (partition < now.partitions.length || topicId === now.id);
  });
  const unowned = findUnowned(group, poller, topics);
  checkClaimCount(group, unowned.length);
  for (const claim of unowned) poller.claims.push(claim);
  poller.seen = topics.map(({ name, partitions }) => [name, partitions.length]);
  poller.workedAtMs = nowMs;
  balance(group, poller, nowMs);
}

/** Ends a subscription or an assignment. The others go on from the last commits. */
export function leave(group: Group, leaver: Instance, nowMs: number): void {
  leaver.seen = undefined;
  if (isSubscribed(leaver)) balance(group, leaver, nowMs);
  leaver.selection = { kind: 'none' };
  leaver.claims = [];
  leaver.workload = undefined;
}

function findUnowned(group: Group, poller: Instance, topics: readonly TopicDescription[]): Claim[] {
  const owned = new Set(
    group.instances.filter(isSubscribed).flatMap(({ claims }) => claims.map(partitionKey)),
  );
  const seen = poller.seen && new Map(poller.seen);
  const leastSeen = new Map<string, number>();
  for (const [topic, count] of group.instances.flatMap((instance) => instance.seen ?? [])) {
    leastSeen.set(topic, Math.min(count, leastSeen.get(topic) ?? count));
  }
  return topics.flatMap(({ name: topic, partitions }) =>
    partitions
      .filter(({ partition }) => !owned.has(partitionKey({ topic, partition })))
      .map(({ partition }) => {
        // All that a partition holds is news if it appeared since anyone's last poll, so `latest` must not skip it.
        const isNew =
          (seen !== undefined && !seen.has(topic)) || partition >= (leastSeen.get(topic) ?? Infinity);
        const startsAtZero = isNew && poller.settings.offsetReset === 'latest';
        return { topic, partition, resumeOffset: startsAtZero ? 0 : undefined };
      }),
  );
}

/** Moves claims from idle instances to working ones, and from the more loaded of those to the less. */
function balance(group: Group, caller: Instance, nowMs: number): void {
  const subscribers = group.instances.filter(isSubscribed);
  const readers = new Map<string, Set<Instance>>();
  for (const instance of subscribers.filter(({ workedAtMs }) => nowMs < workedAtMs + IDLE_MS)) {
    for (const [topic] of instance.seen ?? [])
      readers.set(topic, (readers.get(topic) ?? new Set()).add(instance));
  }
  const moveFrom = (owner: Instance, mayMove: (claim: Claim) => boolean): void => {
    let load = owner.claims.length;
    owner.claims = owner.claims.filter((claim) => {
      const candidates = readers.get(claim.topic);
      if (candidates === undefined || !mayMove(claim)) return true;
      const newOwner = lightest(candidates, owner);
      if (newOwner === undefined || (candidates.has(owner) && load - newOwner.claims.length < 2)) return true;
      newOwner.claims.push(inherit(claim, owner, newOwner));
      load--;
      return false;
    });
  };
  const free = subscribers.filter((instance) => !isLocked(instance, nowMs));
  // A call whose lock expired may have delivered records.
  for (const owner of free) if (owner.turn === undefined) moveFrom(owner, isSettled);
  // Moving the rest repeats records. As in Kafka, an instance that polls again has finished with them.
  for (const owner of free) {
    if (owner === caller || nowMs >= owner.workedAtMs + uncommittedIdleMs(owner)) moveFrom(owner, () => true);
  }
}

function isSettled({ offset, resumeOffset, mayLag }: Claim): boolean {
  return offset === undefined || (offset === resumeOffset && mayLag !== true);
}

function lightest(instances: Iterable<Instance>, except: Instance): Instance | undefined {
  let found: Instance | undefined;
  for (const instance of instances) {
    if (instance !== except && instance.claims.length < (found?.claims.length ?? Infinity)) found = instance;
  }
  return found;
}

/** The new owner starts at the committed offset. Failing that, looking up `latest` again would skip records. */
function inherit(
  { topic, partition, topicId, resumeOffset }: Claim,
  owner: Instance,
  newOwner: Instance,
): Claim {
  const bothLatest = owner.settings.offsetReset === 'latest' && newOwner.settings.offsetReset === 'latest';
  return bothLatest ? { topic, partition, topicId, resumeOffset } : { topic, partition };
}
