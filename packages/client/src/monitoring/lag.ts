/** Works out a group's lag. It is what the command line, HTTP, the console and the metrics all show. */
import type { GroupMemberDescription } from '../admin/types.ts';
import { partitionKey } from '../partitions.ts';
import type { TopicPartition } from '../types.ts';

/** What a coordinator says of a group. */
export interface GroupReading {
  readonly state: string;
  readonly members: readonly Pick<GroupMemberDescription, 'subscription' | 'assignment'>[];
  readonly offsets: readonly (TopicPartition & { readonly offset: number })[];
}

/** Where a partition starts, its high watermark and its last stable offset. Each is undefined if the leader did not tell it. */
export interface PartitionSpan extends TopicPartition {
  readonly startOffset: number | undefined;
  readonly endOffset: number | undefined;
  readonly stableOffset: number | undefined;
}

export interface Lag {
  /** Offsets up to the last stable one that the group has yet to pass. */
  readonly records: number;
  /** Offsets that were deleted before it read them. */
  readonly skippedRecords: number;
  /** Where it will read next. */
  readonly nextOffset: number;
}

export interface LagRow<Span extends PartitionSpan = PartitionSpan> {
  readonly span: Span;
  /** Null if the group has committed nothing here. */
  readonly offset: number | null;
  /** Undefined if the partition's leader did not answer. */
  readonly lag: Lag | undefined;
}

/** The sorted names of the topics that a group has committed in, or that a member subscribes to or is assigned. */
export function topicsReadBy({ members, offsets }: GroupReading): string[] {
  const partitions = [...offsets, ...members.flatMap(({ assignment }) => assignment)];
  const names = [
    ...partitions.map(({ topic }) => topic),
    ...members.flatMap(({ subscription }) => subscription),
  ];
  return [...new Set(names)].sort();
}

/**
 * A row for every partition of every topic that the group reads. Commits alone would miss the worst cases: a member
 * that is stuck before its first commit, and a partition that was added while the group was away.
 * `spansOf` is empty for a topic that does not exist, or that the user may not see.
 */
export function lagRowsOf<Span extends PartitionSpan>(
  group: GroupReading,
  spansOf: (topic: string) => readonly Span[],
): LagRow<Span>[] {
  const commits = new Map(group.offsets.map((commit) => [partitionKey(commit), commit.offset]));
  return topicsReadBy(group)
    .flatMap((topic) => spansOf(topic))
    .map((span) => {
      const offset = commits.get(partitionKey(span)) ?? null;
      return { span, offset, lag: lagOf(offset, span) };
    });
}

/** A lag that holds only markers, aborted batches or the gaps of compaction is none: the group has read everything. */
export function withoutEmptyLag<Span extends PartitionSpan>(
  row: LagRow<Span>,
  times: ReadonlyMap<number, number | null> | undefined,
): LagRow<Span> {
  const { lag } = row;
  return lag !== undefined && times?.get(lag.nextOffset) === null
    ? { ...row, lag: { ...lag, records: 0 } }
    : row;
}

/** Until a new assignment is made, brokers may not tell what the members read, so a topic without commits is missed. */
export function mayHideTopics({ state, members }: GroupReading): boolean {
  return members.length > 0 && (state.endsWith('Rebalance') || state === 'Assigning');
}

/** Unless `isLagKnown`, the sum lacks a partition, and could pass for a group that has caught up. */
export function totalLagOf(rows: readonly LagRow[]): { lag: number; isLagKnown: boolean } {
  return {
    lag: rows.reduce((sum, { lag }) => sum + (lag?.records ?? 0), 0),
    isLagKnown: rows.every(({ lag }) => lag !== undefined),
  };
}

/** Without a commit, the whole log waits. A commit past the end has no lag, rather than less than none. */
function lagOf(offset: number | null, { startOffset, stableOffset }: PartitionSpan): Lag | undefined {
  if (startOffset === undefined || stableOffset === undefined) return undefined;
  const nextOffset = Math.max(offset ?? 0, startOffset);
  const skippedRecords = nextOffset - (offset ?? nextOffset);
  return { records: Math.max(stableOffset - nextOffset, 0), skippedRecords, nextOffset };
}
