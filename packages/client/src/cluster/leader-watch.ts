import type { Timer } from '@highwater/runtime/core';
import type { TopicPartition } from '../types.ts';
import type { Cluster } from './cluster.ts';
import type { Broker } from './metadata-cache.ts';

/** A leader that is this late with an answer may be frozen, so metadata is refreshed at this interval. */
export const STALL_MS = 400;

/**
 * Guards a request to a leader, which would otherwise wait out its timeout on a frozen broker. Calls
 * `onMoved` once if metadata shows that one of the partitions is no longer led by `leader`.
 */
export function watchLeader(
  cluster: Cluster,
  leader: Broker,
  partitions: readonly TopicPartition[],
  expectedWaitMs: number,
  onMoved: () => void,
): Timer {
  const { clock } = cluster.settings;
  const refresh = (): void => {
    for (const { topic } of partitions) cluster.refresh(topic);
    timer = clock.schedule(STALL_MS, refresh);
  };
  const cancel = (): void => {
    timer.cancel();
    stopListening();
  };
  let timer = clock.schedule(expectedWaitMs + STALL_MS, refresh);
  const stopListening = cluster.onUpdate(() => {
    if (partitions.every((at) => cluster.cachedLeader(at.topic, at.partition)?.key === leader.key)) return;
    cancel();
    onMoved();
  });
  return { cancel };
}
