import { Problem } from '../../problem.ts';
import type { LayoutTerms } from './layout.ts';

const VERSION = '1';

/** How one request is to be stored. It never changes, and no other plan ever has its producer id and epoch. */
export interface Plan extends LayoutTerms {
  readonly fingerprint: string;
  readonly producerId: number;
  readonly producerEpoch: number;
  readonly expiresAtMs: number;
}

/** What the store holds under a key. */
export interface Entry {
  readonly plan: Plan;
  /** Set before any request but the plan's author sends a batch. */
  readonly isJoined: boolean;
  /** For each share of the layout, the base offsets of its first batches: those known to be stored. */
  readonly offsets: readonly (readonly number[])[];
}

type Fields = [string, number, number, number, number, number, number, 0 | 1, number[][]];

/** A version character and a JSON array, without names since there is one for every request of the last hour. */
export function encodeEntry({ plan, isJoined, offsets }: Entry): string {
  const { fingerprint, producerId, producerEpoch, expiresAtMs } = plan;
  const terms = [plan.partitionCount, plan.keylessPartition, plan.maxBatchBytes];
  const fields = [fingerprint, producerId, producerEpoch, expiresAtMs, ...terms, Number(isJoined), offsets];
  return VERSION + JSON.stringify(fields);
}

export function decodeEntry(text: string): Entry {
  if (!text.startsWith(VERSION)) {
    throw new Problem(
      'produce_interrupted',
      'A gateway of another version took this Idempotency-Key. Send the request again, to one of that version.',
    );
  }
  const [fingerprint, producerId, producerEpoch, expiresAtMs, ...rest] = JSON.parse(text.slice(1)) as Fields;
  const [partitionCount, keylessPartition, maxBatchBytes, isJoined, offsets] = rest;
  const terms = { partitionCount, keylessPartition, maxBatchBytes };
  return {
    plan: { fingerprint, producerId, producerEpoch, expiresAtMs, ...terms },
    isJoined: isJoined === 1,
    offsets,
  };
}

export function isSamePlan({ plan: a }: Entry, { plan: b }: Entry): boolean {
  return a.producerId === b.producerId && a.producerEpoch === b.producerEpoch;
}

/** All that two entries of one plan know. What was saved first stands, so that every answer agrees. */
export function mergeEntries(saved: Entry, learnt: Entry): Entry {
  return {
    plan: saved.plan,
    isJoined: saved.isJoined || learnt.isJoined,
    offsets: saved.offsets.map((known, share) =>
      known.concat(learnt.offsets[share]?.slice(known.length) ?? []),
    ),
  };
}
