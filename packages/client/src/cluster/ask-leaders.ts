import { ErrorCode } from '@highwater/protocol';
import type { Timer } from '@highwater/runtime/core';
import {
  asKafkaError,
  brokerError,
  type BrokerResult,
  type KafkaError,
  namePartition,
  unknownPartition,
} from '../errors.ts';
import { groupBy } from '../partitions.ts';
import type { TopicPartition } from '../types.ts';
import type { Cluster } from './cluster.ts';
import type { Lifetime } from './lifetime.ts';
import type { Broker } from './metadata-cache.ts';

export interface PartitionAnswer extends BrokerResult {
  readonly partitionIndex: number;
}

export interface LedPartition {
  readonly partition: number;
  readonly leaderEpoch: number;
}

export interface LeaderCall<Answer> {
  /** For the timeout's message, as in "Listing offsets". */
  readonly action: string;
  readonly topic: string;
  readonly partitions: readonly number[];
  readonly timeoutMs: number;
  readonly ask: (
    leader: Broker,
    partitions: LedPartition[],
    signal: AbortSignal,
  ) => Promise<readonly Answer[]>;
  /** Ends the retries early, although the error is retriable. */
  readonly isFinal?: () => boolean;
}

/** Asks each partition's leader until all have answered without an error. Answers are in the order asked. */
export function askLeaders<Answer extends PartitionAnswer>(
  cluster: Cluster,
  lifetime: Lifetime,
  call: LeaderCall<Answer>,
): Promise<Answer[]> {
  const { topic } = call;
  const answers = new Map<number, Answer>();
  let isFirstAttempt = true;
  const attempt = async (signal: AbortSignal): Promise<Answer[]> => {
    const cached = cluster.cachedTopic(topic);
    const trustCache = isFirstAttempt && call.partitions.every((index) => cached?.partitions[index]);
    isFirstAttempt = false;
    const described = await cluster.topic(topic, {
      timeoutMs: call.timeoutMs,
      maxAgeMs: trustCache ? Infinity : 0,
    });

    const open = [...new Set(call.partitions)].flatMap((partition) => {
      if (answers.has(partition)) return [];
      const state = described.partitions[partition];
      if (state === undefined) throw unknownPartition(topic, partition, described.partitions.length);
      return state;
    });

    const errors: KafkaError[] = [];
    const askOne = async (leader: Broker | undefined, partitions: LedPartition[]): Promise<void> => {
      if (leader === undefined) return;
      for (const answer of await askWatched(cluster, call, leader, partitions, signal)) {
        const { partitionIndex, errorCode, errorMessage } = answer;
        if (errorCode === ErrorCode.NONE) answers.set(partitionIndex, answer);
        else errors.push(brokerError(errorCode, namePartition(topic, partitionIndex), errorMessage));
      }
    };
    await Promise.all(
      [...groupBy(open, ({ partition }) => cluster.cachedLeader(topic, partition))].map(([leader, led]) =>
        askOne(leader, led).catch((error: unknown) => errors.push(asKafkaError(error))),
      ),
    );

    return call.partitions.map((partition) => {
      const answer = answers.get(partition);
      if (answer !== undefined) return answer;
      const error = errors.find(({ retriable }) => !retriable) ?? errors[0];
      throw error ?? brokerError(ErrorCode.LEADER_NOT_AVAILABLE, namePartition(topic, partition));
    });
  };
  return lifetime.retry(call.action, call.timeoutMs, attempt, call.isFinal);
}

/** Resolves with no answers if the leader changes first. */
function askWatched<Answer>(
  cluster: Cluster,
  { topic, ask }: LeaderCall<Answer>,
  leader: Broker,
  partitions: LedPartition[],
  signal: AbortSignal,
): Promise<readonly Answer[]> {
  if (signal.aborted) return Promise.resolve([]);
  return new Promise((resolve, reject) => {
    const stop = (): void => {
      watch.cancel();
      signal.removeEventListener('abort', giveUp);
    };
    const giveUp = (): void => {
      stop();
      resolve([]);
    };
    const watched = partitions.map(({ partition }) => ({ topic, partition }));
    const watch = watchLeader(cluster, leader, watched, 0, giveUp);
    signal.addEventListener('abort', giveUp);
    ask(leader, partitions, signal).finally(stop).then(resolve, reject);
  });
}

/** A leader that is this late with an answer may be frozen, so metadata is refreshed at this interval. */
export const STALL_MS = 400;

/**
 * Watches over a request to a leader, which would otherwise wait out its timeout on a frozen broker. Calls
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
