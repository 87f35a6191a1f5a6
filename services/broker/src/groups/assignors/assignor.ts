/** What the coordinator's assignors are given and give. They are pure, and find nothing to change in their own result. */

export type Partitions = readonly { readonly topicId: string; readonly partitions: readonly number[] }[];

export interface Topic {
  readonly topicId: string;
  readonly partitionCount: number;
}

export interface Assignee {
  readonly memberId: string;
  readonly instanceId: string | null;
  /** Its target so far. */
  readonly previous: Partitions;
}

/** The members that subscribe to just these topics. No member is in two. */
export interface Subscription {
  readonly topics: readonly Topic[];
  readonly members: readonly Assignee[];
}

/** Gives each partition to one of its subscribers. A member that gets nothing may be left out. */
export type Assignor = (subscriptions: readonly Subscription[]) => Map<Assignee, Partitions>;

/** Topics that have the same subscribers, and so are shared out together. */
export interface Pool {
  readonly topics: Topic[];
  readonly members: Assignee[];
}

/** Most groups have one pool, whatever their size. The order depends on no map's history. */
export function poolsOf(subscriptions: readonly Subscription[]): Pool[] {
  const audiences = new Map<string, { topic: Topic; indexes: number[] }>();
  subscriptions.forEach(({ topics }, index) => {
    for (const topic of topics) {
      const audience = audiences.get(topic.topicId) ?? { topic, indexes: [] };
      audience.indexes.push(index);
      audiences.set(topic.topicId, audience);
    }
  });
  const pools = new Map<string, Pool>();
  const inOrder = [...audiences.values()].sort((a, b) => compareText(a.topic.topicId, b.topic.topicId));
  for (const { topic, indexes } of inOrder) {
    const key = indexes.join();
    const pool = pools.get(key) ?? {
      topics: [],
      members: indexes.flatMap((index) => subscriptions[index]?.members ?? []).sort(compareMembers),
    };
    pool.topics.push(topic);
    pools.set(key, pool);
  }
  return [...pools.values()];
}

/** A static member keeps its place when a restart changes its member id. */
function compareMembers(a: Assignee, b: Assignee): number {
  if (a.instanceId !== null && b.instanceId !== null) return compareText(a.instanceId, b.instanceId);
  return Number(a.instanceId === null) - Number(b.instanceId === null) || compareText(a.memberId, b.memberId);
}

export function compareText(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}
