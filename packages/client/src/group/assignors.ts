import { partitionKey } from '../partitions.ts';
import type { TopicPartition } from '../types.ts';
import type { Subscription } from './consumer-protocol.ts';
import type { AssignorName } from './types.ts';

export interface Member extends Subscription {
  readonly memberId: string;
  readonly groupInstanceId: string | null;
}

/** The partition count of each topic that exists. */
export type PartitionCounts = ReadonlyMap<string, number>;

/** Gets members and topics sorted, and returns each member's partitions in the order of `members`. */
export type Assignor = (members: readonly Member[], counts: PartitionCounts) => TopicPartition[][];

/** Each topic is cut into one run for each subscriber, so equal topics are shared out alike. */
const assignRanges: Assignor = (members, counts) => {
  const shares = withShares(members);
  for (const [topic, count] of counts) {
    const readers = shares.filter(({ topics }) => topics.has(topic));
    let partition = 0;
    for (const [index, { partitions }] of readers.entries()) {
      const end = partition + Math.floor(count / readers.length) + Number(index < count % readers.length);
      for (; partition < end; partition++) partitions.push({ topic, partition });
    }
  }
  return shares.map(({ partitions }) => partitions);
};

/** All partitions are dealt out one by one, passing over members that do not subscribe. */
const assignRoundRobin: Assignor = (members, counts) => {
  const shares = withShares(members);
  let next = 0;
  for (const [topic, count] of counts) {
    if (!shares.some(({ topics }) => topics.has(topic))) continue;
    for (let partition = 0; partition < count; next = (next + 1) % shares.length) {
      const share = shares[next];
      if (share?.topics.has(topic)) share.partitions.push({ topic, partition: partition++ });
    }
  }
  return shares.map(({ partitions }) => partitions);
};

const ASSIGNORS: Record<AssignorName, Assignor> = {
  range: assignRanges,
  roundrobin: assignRoundRobin,
  'cooperative-sticky': assignSticky,
};

/** The partitions of every member, by its id. */
export function assign(
  name: AssignorName,
  members: readonly Member[],
  counts: PartitionCounts,
): Map<string, TopicPartition[]> {
  // As in Java, static members come first and by instance id, which outlasts a member id.
  const rank = ({ groupInstanceId, memberId }: Member): string =>
    groupInstanceId === null ? `1${memberId}` : `0${groupInstanceId}`;
  const sorted = members.toSorted((a, b) => (rank(a) < rank(b) ? -1 : 1));
  const shares = ASSIGNORS[name](sorted, new Map([...counts].sort(([a], [b]) => (a < b ? -1 : 1))));
  return new Map(sorted.map(({ memberId }, index) => [memberId, shares[index] ?? []]));
}

function withShares(members: readonly Member[]): Share[] {
  return members.map(({ topics }) => ({ topics: new Set(topics), partitions: [] }));
}

interface Share {
  readonly topics: ReadonlySet<string>;
  /** What the member owns already comes first, so that it is the last to be moved. */
  readonly partitions: TopicPartition[];
}

interface Claim {
  readonly generationId: number;
  /** Undefined if two members claim the partition from the same generation. */
  share: Share | undefined;
}

/**
 * Balances while moving few partitions (KIP-429). A partition that changes hands goes to nobody in this round:
 * its owner gives it up and joins again, and only the next round hands it out. So none is ever read by two.
 */
function assignSticky(members: readonly Member[], counts: PartitionCounts): TopicPartition[][] {
  const claims = new Map<string, Claim>();
  const shares = members.map(({ topics, owned, generationId = -Infinity }) => {
    const share: Share = { topics: new Set(topics), partitions: [] };
    for (const key of new Set(owned.map(partitionKey))) {
      const rival = claims.get(key);
      if (rival === undefined || rival.generationId < generationId) claims.set(key, { generationId, share });
      else if (rival.generationId === generationId) rival.share = undefined;
    }
    return share;
  });

  const unowned: { readers: Share[]; partitions: TopicPartition[] }[] = [];
  for (const [topic, count] of counts) {
    const partitions: TopicPartition[] = [];
    for (let partition = 0; partition < count; partition++) {
      const owner = claims.get(partitionKey({ topic, partition }))?.share;
      (owner?.topics.has(topic) ? owner.partitions : partitions).push({ topic, partition });
    }
    const readers = shares.filter(({ topics }) => topics.has(topic));
    if (readers.length > 0) unowned.push({ readers, partitions });
  }
  // Topics with the least choice go first.
  for (const { readers, partitions } of unowned.sort((a, b) => a.readers.length - b.readers.length)) {
    for (const at of partitions) readers.reduce((a, b) => (load(b) < load(a) ? b : a)).partitions.push(at);
  }
  const byLoad = [...shares];
  while (moveOne(byLoad.sort((a, b) => load(a) - load(b))));

  return shares.map((share) =>
    share.partitions.filter((at) => {
      const claim = claims.get(partitionKey(at));
      return claim === undefined || claim.share === share;
    }),
  );
}

/** Each move lowers the sum of the squared loads, so moves come to an end. */
function moveOne(lightestFirst: readonly Share[]): boolean {
  for (const giver of lightestFirst.toReversed()) {
    for (const taker of lightestFirst) {
      if (load(giver) - load(taker) < 2) break;
      const index = giver.partitions.findLastIndex(({ topic }) => taker.topics.has(topic));
      if (index < 0) continue;
      taker.partitions.push(...giver.partitions.splice(index, 1));
      return true;
    }
  }
  return false;
}

function load({ partitions }: Share): number {
  return partitions.length;
}
