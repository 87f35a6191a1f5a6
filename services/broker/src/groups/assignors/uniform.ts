/**
 * Gives members equal numbers of partitions, as far as their subscriptions allow, and moves as few as that takes.
 * It first settles how many each member gets of each pool, and only then which, so no partition moves twice.
 */
import { PartitionMap } from './partition-map.ts';
import { type Assignee, type Assignor, type Pool, poolsOf } from './assignor.ts';

/** Levelling one pool can unsettle another that shares members. Only a long chain of such pools takes this many rounds. */
const MAX_ROUNDS = 100;

type Partition = readonly [topicId: string, partition: number];

interface Holder {
  readonly member: Assignee;
  readonly target: PartitionMap<true>;
  /** The sum of its shares' quotas. */
  load: number;
}

/** One member's part of one pool. */
interface Share {
  readonly holder: Holder;
  readonly previous: Partition[];
  quota: number;
}

export const assignUniformly: Assignor = (subscriptions) => {
  const holders = new Map<Assignee, Holder>();
  const pools = poolsOf(subscriptions).map((pool) => ({
    pool,
    size: pool.topics.reduce((sum, { partitionCount }) => sum + partitionCount, 0),
    shares: new Map(
      pool.members.map((member): [Assignee, Share] => {
        const holder = holders.get(member) ?? { member, target: new PartitionMap(), load: 0 };
        holders.set(member, holder);
        return [member, { holder, previous: [], quota: 0 }];
      }),
    ),
  }));

  const places = new Map(
    pools.flatMap(({ pool, shares }) => pool.topics.map((topic) => [topic.topicId, { ...topic, shares }])),
  );
  for (const holder of holders.values()) {
    for (const { topicId, partitions } of holder.member.previous) {
      const { shares, partitionCount = 0 } = places.get(topicId) ?? {};
      const share = shares?.get(holder.member);
      if (share === undefined) continue;
      for (const partition of partitions)
        if (partition < partitionCount) share.previous.push([topicId, partition]);
      setQuota(share, share.previous.length);
    }
  }

  for (let round = 0, hasChanged = true; hasChanged && round < MAX_ROUNDS; round++)
    hasChanged = pools.map(({ shares, size }) => level([...shares.values()], size)).includes(true);
  for (const { pool, shares } of pools) deal(pool, [...shares.values()]);
  return new Map([...holders].map(([member, { target }]) => [member, target.toList()]));
};

function setQuota(share: Share, quota: number): void {
  share.holder.load += quota - share.quota;
  share.quota = quota;
}

/** Shares out a pool so that it lifts the least loaded members to one level. Returns whether any quota changed. */
function level(shares: readonly Share[], size: number): boolean {
  const otherLoad = ({ holder, quota }: Share): number => holder.load - quota;
  const quotaAt = (height: number, share: Share): number => Math.max(0, height - otherLoad(share));
  const sizeAt = (height: number): number => shares.reduce((sum, share) => sum + quotaAt(height, share), 0);
  let height = 0;
  let tooHigh = shares.reduce((least, share) => Math.min(least, otherLoad(share)), Infinity) + size + 1;
  while (height + 1 < tooHigh) {
    const middle = Math.floor((height + tooHigh) / 2);
    if (sizeAt(middle) <= size) height = middle;
    else tooHigh = middle;
  }

  // What is left over goes first to those who would otherwise have to give a partition up.
  const claim = (share: Share): number =>
    2 * Number(share.quota > quotaAt(height, share)) + Number(share.previous.length > quotaAt(height, share));
  const candidates = shares.filter((share) => otherLoad(share) <= height).sort((a, b) => claim(b) - claim(a));
  const favoured = new Set(candidates.slice(0, size - sizeAt(height)));
  let hasChanged = false;
  for (const share of shares) {
    const quota = quotaAt(height, share) + Number(favoured.has(share));
    hasChanged ||= quota !== share.quota;
    setQuota(share, quota);
  }
  return hasChanged;
}

/** Both what is given up and what is handed out is spread over the topics, so that no member gets all of a busy one. */
function deal({ topics }: Pool, shares: readonly Share[]): void {
  const kept = new PartitionMap<true>();
  const turns: { readonly holder: Holder; readonly round: number }[] = [];
  for (const { holder, previous, quota } of shares) {
    const keptAmong = (count: number): number =>
      Math.ceil((count * Math.min(quota, previous.length)) / previous.length);
    previous.forEach(([topicId, partition], index) => {
      if (keptAmong(index + 1) === keptAmong(index)) return;
      kept.set(topicId, partition, true);
      holder.target.set(topicId, partition, true);
    });
    for (let round = 0; round < quota - previous.length; round++) turns.push({ holder, round });
  }
  turns.sort((a, b) => a.round - b.round);
  let turn = 0;
  for (const { topicId, partitionCount } of topics) {
    for (let partition = 0; partition < partitionCount; partition++)
      if (!kept.has(topicId, partition)) turns[turn++]?.holder.target.set(topicId, partition, true);
  }
}
