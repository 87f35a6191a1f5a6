/**
 * The cluster's feature level says what its nodes may store and send to each other. The active controller raises
 * it once every node can run the next one, and it never falls. A release raises the latest level at most once.
 */
import { wire } from '@highwater/protocol';

/** The first release, which knows nothing of levels. */
export const FIRST_LEVEL = 1;
/** Adds brokers' machines and full disks, logs that are absent or uncertain, accepted losses, Kafka's topic settings, transactions and consumer groups. */
export const SECOND_LEVEL = 2;
export const LATEST_LEVEL = SECOND_LEVEL;

/** The levels that a node can run, as part of a request. The first release says nothing, so silence means 1. */
export const levelRangeFields = {
  minLevel: wire.int8.default(FIRST_LEVEL).tagged(0),
  maxLevel: wire.int8.default(FIRST_LEVEL).tagged(1),
};

export type LevelRange = Readonly<wire.Decoded<typeof levelRangeFields>>;

export const SUPPORTED_LEVELS: LevelRange = { minLevel: FIRST_LEVEL, maxLevel: LATEST_LEVEL };

export function canRun({ minLevel, maxLevel }: LevelRange, level: number): boolean {
  return minLevel <= level && level <= maxLevel;
}
