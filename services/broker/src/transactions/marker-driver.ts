import { type ClusterView, NO_LEADER } from '@highwater/metadata';
import { ErrorCode } from '@highwater/protocol';
import { backoffMs, Notifier } from '@highwater/runtime/core';
import type { BrokerContext } from '../context.ts';
import type { Shard } from '../coordinator/shard.ts';
import type { BrokerCalls } from './broker-calls.ts';
import { complete, takeEnding } from './decisions.ts';
import type { MarkerCall, MarkerResult } from './marker-writer.ts';
import { isEnding, Status, type TopicPartitions, type Transaction } from './records.ts';
import type { Transactions } from './state-machine.ts';

const RETRY_BACKOFF = { firstMs: 10, maxMs: 400 };
/** A transaction whose markers have failed this often is logged. That takes several seconds. */
const LOGGED_FAILURE_COUNT = 20;

/** The second means that the partition has seen a later epoch of the producer, so nothing of this one is open there. */
const FINAL_ERROR_CODES: readonly number[] = [ErrorCode.NONE, ErrorCode.INVALID_PRODUCER_EPOCH];

/** Finishes the transactions of one shard whose outcome is committed, its predecessors' too, for as long as it leads. */
export class MarkerDriver {
  readonly shard: Shard<Transactions>;
  readonly #context: BrokerContext;
  readonly #calls: BrokerCalls<MarkerCall, MarkerResult>;
  readonly #taken = new Set<string>();
  readonly #completed: Notifier;
  readonly #ended: Notifier;
  #sendCount = 0;

  constructor(
    context: BrokerContext,
    shard: Shard<Transactions>,
    calls: BrokerCalls<MarkerCall, MarkerResult>,
  ) {
    this.shard = shard;
    this.#context = context;
    this.#calls = calls;
    this.#completed = new Notifier(context.clock);
    this.#ended = new Notifier(context.clock);
  }

  async run(): Promise<void> {
    const { shard } = this;
    const { leadership } = shard;
    leadership.commitWatchers.add(() => {
      if (!leadership.hasEnded) return;
      this.#ended.notify();
      this.#completed.notify();
    });
    for (let failureCount = 0; !leadership.hasEnded;) {
      const outcome = await shard.submit(takeEnding, this.#taken, 'everything');
      if ('errorCode' in outcome) {
        await this.#pause(++failureCount);
        continue;
      }
      failureCount = 0;
      for (const [transactionalId, transaction] of outcome.reply)
        this.#finish(transactionalId, transaction).catch(this.#context.onFailure);
    }
  }

  isEnding(transactionalId: string): boolean {
    return isEnding(this.shard.state?.durable.get(transactionalId));
  }

  /** False if the id's transaction is still ending after this time. */
  whenComplete(transactionalId: string, timeoutMs: number): Promise<boolean> {
    return this.#completed.until(() => !this.isEnding(transactionalId), timeoutMs);
  }

  async #finish(transactionalId: string, transaction: Transaction): Promise<void> {
    const { logger, metadata, onFailure } = this.#context;
    this.#taken.add(transactionalId);
    let { topics } = transaction;
    for (let failureCount = 0; ; failureCount++) {
      if (failureCount > 0) await this.#pause(failureCount);
      if (this.shard.leadership.hasEnded) break;
      const sends = [...byLeader(topics, metadata.cluster)].map(([leader, led]) =>
        this.#send(leader, led, transaction, failureCount > 0),
      );
      topics = (await Promise.all(sends)).flat();
      if (failureCount === LOGGED_FAILURE_COUNT && topics.length > 0)
        logger.warn(
          { transactionalId, topic: topics[0]?.name },
          'a transaction waits for a partition to take its marker',
        );
      if (topics.length > 0) continue;
      // Nothing waits for this record to be committed. Without it, the next coordinator only repeats the markers.
      this.shard.submit(complete, transactionalId, []).catch(onFailure);
      if (!this.isEnding(transactionalId)) break;
    }
    this.#taken.delete(transactionalId);
    this.#completed.notify();
  }

  /** Returns the partitions that have yet to commit the marker. */
  async #send(
    leader: number,
    topics: MarkerCall['topics'],
    { producerId, producerEpoch, status, transactionVersion }: Transaction,
    isRetry: boolean,
  ): Promise<TopicPartitions[]> {
    const call = {
      producerId,
      producerEpoch,
      transactionResult: status === Status.PREPARE_COMMIT,
      coordinatorEpoch: this.shard.leadership.leaderEpoch,
      transactionVersion,
      topics,
      sendNumber: ++this.#sendCount,
      isRetry,
    };
    const result = leader === NO_LEADER ? undefined : await this.#calls.call(leader, call);
    return topics.flatMap(({ name, partitionIndexes }, topicAt) => {
      const answers = result?.topics[topicAt]?.partitions;
      const left = partitionIndexes.filter(
        (_, at) => !FINAL_ERROR_CODES.includes(answers?.[at]?.errorCode ?? ErrorCode.NETWORK_EXCEPTION),
      );
      return left.length > 0 ? { name, partitions: left } : [];
    });
  }

  async #pause(failureCount: number): Promise<void> {
    if (!this.shard.leadership.hasEnded)
      await this.#ended.next(backoffMs(RETRY_BACKOFF, failureCount, this.#context.random));
  }
}

/**
 * A partition that the metadata lacks has been deleted, and needs no marker. It cannot be one that is too new: the
 * coordinator that added it had it in its metadata, and this one was elected by that or a later change.
 */
function byLeader(
  topics: readonly TopicPartitions[],
  cluster: ClusterView,
): Map<number, MarkerCall['topics']> {
  const leaders = new Map<number, MarkerCall['topics']>();
  for (const { name, partitions } of topics) {
    const topic = cluster.topicsByName.get(name);
    const states = partitions.flatMap((index) => topic?.partitions[index] ?? []);
    for (const { topicId, index, leader, leaderEpoch } of states) {
      const led = leaders.get(leader) ?? [];
      leaders.set(leader, led);
      if (led.at(-1)?.name !== name) led.push({ name, topicId, partitionIndexes: [], leaderEpochs: [] });
      led.at(-1)?.partitionIndexes.push(index);
      led.at(-1)?.leaderEpochs.push(leaderEpoch);
    }
  }
  return leaders;
}
