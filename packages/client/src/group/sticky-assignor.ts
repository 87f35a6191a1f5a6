import { partitionKey } from '../partitions.ts';
import type { TopicPartition } from '../types.ts';
import type { Member, PartitionCounts } from './assignors.ts';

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
export function assignSticky(members: readonly Member[], counts: PartitionCounts): TopicPartition[][] {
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
