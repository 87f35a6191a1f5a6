import type { ClusterView } from '@highwater/metadata';
import type { Random } from '@highwater/protocol';
import type { BrokerConfig } from '../config.ts';
import type { GroupMemory } from './group-memory.ts';
import type { GroupRecord } from './records.ts';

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
  readonly records: GroupRecord[];
}

/** Called exactly once, in this step or a later one, unless the coordinator moves first. */
export type Answer<Reply> = (reply: Reply) => void;
