/** A group's leases as they are stored. Gateways pass on the fields that they do not know, so fields can be added. */
import type { TopicPartition } from '@highwater/client';
import type { Workload } from '../../batch-pacing.ts';
import { Problem } from '../../problem.ts';
import type { Rotation } from './fair-share.ts';
import type { StoredRetries } from './retries.ts';

export interface Partition extends TopicPartition {
  readonly topicId: string;
}

/** The records of one partition that a worker was given. */
export interface Delivery extends Partition {
  /** The committed offset that they were read from, and its revision. */
  readonly startOffset: number;
  readonly revision: string;
  /** What acknowledging all of them commits. */
  readonly endOffset: number;
  readonly endLeaderEpoch: number | undefined;
}

export interface Lease {
  readonly serial: number;
  readonly token: string;
  /** Who polled, if authentication was on. The receipt works for nobody else. */
  readonly user?: string | undefined;
  expiresAtMs: number;
  /** Until when Kafka-protocol members are kept out for it. For a reservation that is beyond its expiry. */
  holdsUntilMs: number;
  partitions: readonly Partition[];
  /** Empty until the poll has read its records. Nobody has a receipt before that. */
  deliveries: readonly Delivery[];
  /** Set at delivery, and removed if the worker gives the records back. */
  workload?: Workload | undefined;
  /** For repeated records: the streak that acknowledging them continues. */
  streak?: number | undefined;
}

/** A lease that passed to another worker. If its own worker turns up, it was slow, and had not died. */
export interface Overrun extends Workload {
  readonly expiresAtMs: number;
}

/** `lost`: it passed to another worker, or its offsets were changed, or nothing is known of it. */
export type LeaseOutcome = 'acknowledged' | 'released' | 'lost';

/** The first character of a stored state. JSON follows it. */
const VERSION = '1';

export interface State extends StoredRetries {
  readonly era: string;
  nextSerial: number;
  leases: Lease[];
  /** Acknowledged leases, which are most, leave no trace. These are the others, oldest first. */
  unacknowledged: [serial: number, ending: LeaseOutcome, overrun?: Overrun][];
  forgottenThroughSerial: number;
  /** For polls with no `limit`. */
  batchSize?: number;
  /** Stored under this name. */
  turns: Rotation;
  /** Polls that want records and have none. */
  waiters: [id: string, untilMs: number][];
}

export function decodeState(text: string): State {
  if (text.startsWith(VERSION)) return JSON.parse(text.slice(VERSION.length)) as State;
  throw new Problem(
    'shared_state_unavailable',
    `This group's leases have format version ${text.charAt(0)}, and this gateway reads version ${VERSION}. Upgrade it, or use the gateway that stored them.`,
  );
}

export function encodeState(state: State): string {
  return VERSION + JSON.stringify(state);
}
