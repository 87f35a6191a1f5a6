import { groupBy, type LagRow, totalLagOf } from '@highwater/client';
import { type Family, gauge, type Labels } from '@highwater/runtime';
import type { ClusterView, GroupView, PartitionView } from './view.ts';

/** One group in one partition. */
interface Row {
  readonly labels: Labels;
  readonly offset: number | undefined;
  readonly lag: number | undefined;
  readonly lagSeconds: number | undefined;
  readonly skippedRecords: number | undefined;
}

/** One group in one topic. */
interface Sum {
  readonly labels: Labels;
  /** Undefined if the group has committed nothing in the topic. */
  readonly offset: number | undefined;
  /** Undefined if any partition's is, since part of the lag would pass for a group that has caught up. */
  readonly lag: number | undefined;
}

/** Groups and their lag. The `kafka_` names and their labels are kafka_exporter's. */
export function groupFamilies({ groups, nowMs }: ClusterView): Family[] {
  const tables = groups.map((group) => tabulate(group, nowMs));
  const rows = tables.flatMap((table) => table.rows);
  const sums = tables.flatMap((table) => table.sums);
  const perRow = (name: string, help: string, column: Exclude<keyof Row, 'labels'>): Family =>
    gauge(
      name,
      help,
      rows.map((row) => [row.labels, row[column]]),
    );
  const perSum = (name: string, help: string, column: Exclude<keyof Sum, 'labels'>): Family =>
    gauge(
      name,
      help,
      sums.map((sum) => [sum.labels, sum[column]]),
    );
  return [
    gauge(
      'kafka_consumergroup_members',
      'Members of the group.',
      groups.map(({ groupId, memberCount }) => [{ consumergroup: groupId }, memberCount]),
    ),
    perRow('kafka_consumergroup_current_offset', 'The committed offset.', 'offset'),
    perSum('kafka_consumergroup_current_offset_sum', 'The sum of the committed offsets.', 'offset'),
    perRow(
      'kafka_consumergroup_lag',
      'Offsets up to the last stable one, or 0 if they hold no record.',
      'lag',
    ),
    perSum('kafka_consumergroup_lag_sum', 'Offsets that are left to read, in all partitions.', 'lag'),
    perRow('highwater_consumergroup_lag_seconds', 'The age of the next unread record, or 0.', 'lagSeconds'),
    perRow(
      'highwater_consumergroup_skipped_records',
      'Offsets that were deleted before the group read them.',
      'skippedRecords',
    ),
    gauge(
      'highwater_consumergroup_state',
      "1 for the group's state, such as Stable or Empty.",
      groups.map(({ groupId, state }) => [{ consumergroup: groupId, state }, 1]),
    ),
  ];
}

function tabulate({ groupId: consumergroup, rows }: GroupView, nowMs: number): { rows: Row[]; sums: Sum[] } {
  const byTopic = groupBy(rows, ({ span }) => span.topic);
  return {
    rows: rows.map((row) => ({
      labels: { consumergroup, topic: row.span.topic, partition: row.span.partition },
      offset: row.offset ?? undefined,
      lag: row.lag?.records,
      lagSeconds: lagSecondsOf(row, nowMs),
      skippedRecords: row.lag?.skippedRecords,
    })),
    sums: [...byTopic].map(([topic, own]) => {
      const offsets = own.flatMap(({ offset }) => offset ?? []);
      const { lag, isLagKnown } = totalLagOf(own);
      return {
        labels: { consumergroup, topic },
        offset: offsets.length === 0 ? undefined : offsets.reduce((sum, offset) => sum + offset),
        lag: isLagKnown ? lag : undefined,
      };
    }),
  };
}

/** The age of the next unread record. Undefined if that was not read, or has no timestamp. */
function lagSecondsOf({ span, lag }: LagRow<PartitionView>, nowMs: number): number | undefined {
  if (lag === undefined) return undefined;
  const timeMs = lag.records === 0 ? null : span.times.get(lag.nextOffset);
  if (timeMs === null) return 0;
  // A producer's clock may be ahead of ours.
  return timeMs === undefined || timeMs < 0 ? undefined : Math.max(nowMs - timeMs, 0) / 1000;
}
