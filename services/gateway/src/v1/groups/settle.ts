/** What a worker can do with a receipt. */
import type { TopicPartition, WorkerCommit } from '@highwater/client';
import { onTopics } from '../../auth/needs.ts';
import { invalidParameter, Problem, quote } from '../../problem.ts';
import type { Delivery, LeaseOutcome } from './lease-state.ts';
import { keyOf } from './leases.ts';
import type { Receipt } from './receipt.ts';
import type { WorkerGroup } from './worker-group.ts';

export interface RecordOffset extends TopicPartition {
  readonly offset: number;
}

/** Call it before a receipt that a caller sent is used. A lease changes in the store, where no broker sees it. */
export async function checkAccess(group: WorkerGroup, receipt: Receipt): Promise<void> {
  const { caller } = group;
  const lease = caller.user === null ? undefined : (await group.leases()).find(receipt);
  await caller.require(typeof lease === 'object' ? onTopics('Read', lease.partitions) : []);
}

/** Commits all that was delivered, or only through `upTo`, and ends the lease. */
export async function acknowledge(
  group: WorkerGroup,
  receipt: Receipt,
  upTo?: readonly RecordOffset[],
): Promise<void> {
  const leases = await group.leases();
  const lease = leases.find(receipt);
  if (lease === 'acknowledged') return;
  if (typeof lease !== 'string') {
    const commits = commitsFor(lease.deliveries, upTo);
    // Under the lease's own token, the commit can be repeated by any gateway if this one dies before it has ended the lease.
    const call = { topics: [], holdMs: leases.holdMs(receipt), revision: receipt.token };
    if ((await group.tryCommit(call, commits)) !== undefined) {
      await group.changeLeases((current) => current.acknowledge(receipt, commits));
      return;
    }
  }
  // A repeat that was sent at the same time finds the offsets moved on by the next worker.
  const ending = await group.changeLeases((current) => current.end(receipt, 'lost'));
  if (ending !== 'acknowledged') throw leaseEnded(ending);
}

export async function extend(group: WorkerGroup, receipt: Receipt, leaseMs: number): Promise<void> {
  const { lease, holdMs } = await group.changeLeases((leases) => {
    leases.extend(receipt, leaseMs);
    return { lease: leases.find(receipt), holdMs: leases.holdMs() };
  });
  if (typeof lease === 'string') throw leaseEnded(lease);

  // Kafka's tools reset offsets without a word to the gateways. The worker should hear of it before its ack.
  const stored = await group.offsets({ topics: lease.deliveries.map(({ topic }) => topic), holdMs });
  const revisions = new Map(stored.map((offset) => [keyOf(offset), offset.revision]));
  const isIntact = (each: Delivery): boolean =>
    [each.revision, receipt.token].includes(revisions.get(keyOf(each)) ?? '');
  if (lease.deliveries.every(isIntact)) return;
  throw leaseEnded(await group.changeLeases((leases) => leases.end(receipt, 'lost')));
}

/** Gives the records back, at once or after a delay. Once the worker has ended the lease, it does nothing. */
export async function release(group: WorkerGroup, receipt: Receipt, delayMs = 0): Promise<void> {
  const ending = await group.changeLeases((leases) => {
    if (delayMs === 0) return leases.end(receipt, 'released');
    leases.holdBack(receipt, delayMs);
    return leases.find(receipt);
  });
  if (ending === 'lost') throw leaseEnded(ending);
  if (ending !== 'acknowledged') await group.renewHold();
}

function commitsFor(
  deliveries: readonly Delivery[],
  upTo: readonly RecordOffset[] | undefined,
): WorkerCommit[] {
  const byName = new Map(deliveries.map((each) => [`${each.topic}:${each.partition}`, each]));
  const offsets = new Map(upTo === undefined ? deliveries.map((each) => [each, each.endOffset]) : []);
  for (const { topic, partition, offset } of upTo ?? []) {
    const delivery = byName.get(`${topic}:${partition}`);
    if (delivery === undefined || offset + 1 < delivery.startOffset || offset >= delivery.endOffset) {
      const covered = delivery ? `offsets ${delivery.startOffset} to ${delivery.endOffset - 1}` : 'nothing';
      throw invalidParameter(
        `"upTo" names offset ${offset} of partition ${partition} of ${quote(topic)}, where the receipt covers ` +
          `${covered}. Give the offset of the last record that is done. Nothing was acknowledged.`,
      );
    }
    offsets.set(delivery, Math.max(offset + 1, offsets.get(delivery) ?? 0));
  }
  return [...offsets].map(([{ topic, topicId, partition, revision, endOffset, endLeaderEpoch }, offset]) => {
    const leaderEpoch = offset === endOffset ? endLeaderEpoch : undefined;
    return { topic, topicId, partition, offset, leaderEpoch, expectedRevision: revision };
  });
}

const CAUSES: Readonly<Record<LeaseOutcome, string>> = {
  acknowledged: 'The lease ended when it was acknowledged.',
  released: 'The lease ended when it was released.',
  lost: "The lease expired and passed to another worker, or the group's offsets were changed, or it is not this group's or this user's.",
};

function leaseEnded(ending: LeaseOutcome): Problem {
  return new Problem(
    'lease_lost',
    `${CAUSES[ending]} Poll again without this receipt: records that were not acknowledged will come again.`,
  );
}
