/** Which partitions a poll takes. */
import type { TopicPartition } from '@highwater/client';

export interface Candidate extends TopicPartition {
  /** Records beyond the committed offset. At least 1. */
  readonly lag: number;
  /** Set if its next records come again, which they do in a batch of their own, of this many at most. */
  readonly repeatSize?: number | undefined;
}

/** Topics with the partition to serve next in each, the topic that was served longest ago first. */
export type Turns = readonly (readonly [topic: string, nextPartition: number])[];

export interface Appetite {
  readonly maxRecords: number;
  readonly maxPartitions: number;
}

/** Who else is at work or wants to be. */
export interface Others {
  readonly workerCount: number;
  readonly partitionCount: number;
}

/** Takes those whose turn it is, until they would fill the page or the rest is due to the other workers. */
export function chooseShare<C extends Candidate>(
  free: readonly C[],
  turns: Turns,
  appetite: Appetite,
  others: Others,
): C[] {
  const share = Math.ceil((free.length + others.partitionCount) / (others.workerCount + 1));
  const chosen: C[] = [];
  let recordCount = 0;
  for (const candidate of inTurn(free, turns)) {
    if (chosen.length >= Math.min(share, appetite.maxPartitions) || recordCount >= appetite.maxRecords) break;
    // Stopping here, rather than passing over it, gives it the next turn.
    if (candidate.repeatSize !== undefined) return chosen.length === 0 ? [candidate] : chosen;
    chosen.push(candidate);
    recordCount += candidate.lag;
  }
  return chosen;
}

/**
 * Sends the served topics to the back. In each, the turn passes to the first chosen partition that gave nothing,
 * as it may only have found no room. One that gave nothing though it came first has had its turn.
 */
export function afterServing(
  turns: Turns,
  chosen: readonly TopicPartition[],
  served: readonly TopicPartition[],
): Turns {
  const servedNames = new Set(served.map(({ topic, partition }) => `${topic}:${partition}`));
  const servedTopics = new Set((served.length > 0 ? served : chosen).map(({ topic }) => topic));
  const next = new Map<string, number>();
  for (const { topic, partition } of chosen) {
    if (!servedTopics.has(topic)) continue;
    if (servedNames.has(`${topic}:${partition}`) || !next.has(topic)) next.set(topic, partition + 1);
    else servedTopics.delete(topic);
  }
  return [...turns.filter(([topic]) => !next.has(topic)), ...next];
}

function inTurn<C extends Candidate>(candidates: readonly C[], turns: Turns): C[] {
  const places = new Map(turns.map(([topic, nextPartition], rank) => [topic, { rank, nextPartition }]));
  const rankOf = ({ topic }: C): number => places.get(topic)?.rank ?? -1;
  const wasServed = ({ topic, partition }: C): number =>
    Number(partition < (places.get(topic)?.nextPartition ?? 0));
  return candidates.toSorted(
    (a, b) =>
      rankOf(a) - rankOf(b) ||
      Number(a.topic > b.topic) - Number(a.topic < b.topic) ||
      wasServed(a) - wasServed(b) ||
      a.partition - b.partition,
  );
}
