import type { ClusterView } from '@highwater/metadata';
import type { Random } from '@highwater/runtime/core';
import type { BrokerConfig } from '../config.ts';
import type { GroupMemory } from './group-memory.ts';
import type { GroupRecord } from './records.ts';

/** The most that one request may store. It is one batch, which must fit a segment of the offsets topic. */
export const MAX_DECISION_BYTES = 15 * 1024 * 1024;

/**
 * One turn of the coordinator's decisions, which are synchronous and do no I/O. They change the groups at
 * once and add the records that say so. No reply leaves before those are committed.
 */
export interface Step {
  readonly monotonicMs: number;
  readonly nowMs: number;
  readonly random: Random;
  readonly config: BrokerConfig;
  readonly cluster: ClusterView;
  readonly memory: GroupMemory;
  /** False while too few replicas are in sync for a record to be committed. */
  readonly acceptsWrites: boolean;
  /** A request whose records could take more than this must be refused before it changes anything. */
  readonly maxBytes: number;
  readonly records: GroupRecord[];
}

/** Called exactly once, in this step or a later one, unless the coordinator moves first. */
export type Answer<Reply> = (reply: Reply) => void;
