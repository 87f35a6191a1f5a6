import { type Family, gauge } from '@highwater/runtime';
import type { Shard } from '../coordinator/shard.ts';
import { Status, STATUS_NAMES } from '../transactions/records.ts';
import type { Transactions } from '../transactions/state-machine.ts';

export function transactionFamilies(shards: Iterable<Shard<Transactions>>, monotonicMs: number): Family[] {
  const counts = new Map<number, number>(Object.values(Status).map((status) => [status, 0]));
  let oldestMs = 0;
  for (const { state } of shards) {
    for (const { status } of state?.durable.values() ?? []) counts.set(status, (counts.get(status) ?? 0) + 1);
    for (const sinceMs of state?.soft.openSinceMs.values() ?? [])
      oldestMs = Math.max(oldestMs, monotonicMs - sinceMs);
  }
  return [
    gauge(
      'highwater_broker_transactions',
      "The transactional ids that it coordinates, by Kafka's name for their state.",
      [...counts].map(([status, count]) => [{ state: STATUS_NAMES[status] ?? 'Unknown' }, count]),
    ),
    gauge(
      'highwater_broker_oldest_transaction_age_seconds',
      'How long the oldest open transaction that it coordinates has been open, or 0.',
      oldestMs / 1000,
    ),
  ];
}
