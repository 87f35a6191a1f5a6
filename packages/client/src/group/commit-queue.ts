import { ErrorCode } from '@highwater/protocol';
import type { Timer } from '@highwater/runtime/core';
import { backoffMs } from '../cluster/backoff.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { Scope } from '../cluster/scope.ts';
import type { AssignedPartition } from '../consumer/assigned-partition.ts';
import type { GroupOffset } from '../consumer/types.ts';
import {
  asKafkaError,
  brokerError,
  clientClosed,
  type KafkaError,
  namePartition,
  partitionLost,
  rethrow,
  timedOut,
  unknownTopic,
} from '../errors.ts';
import { partitionKey } from '../partitions.ts';
import type { Position } from '../types.ts';
import type { Coordinator } from './coordinator.ts';
import type { Membership } from './membership.ts';
import { commitOffsets } from './offsets.ts';

/** Refusals that concern the member. Whether its commits can still succeed is for `Membership` to say. */
const STANDING: readonly number[] = [
  ErrorCode.ILLEGAL_GENERATION,
  ErrorCode.UNKNOWN_MEMBER_ID,
  ErrorCode.REBALANCE_IN_PROGRESS,
  ErrorCode.FENCED_INSTANCE_ID,
];

export type Offsets = ReadonlyMap<AssignedPartition, Position>;

interface Call {
  readonly offsets: Offsets;
  readonly deadline: Timer;
  readonly resolve: () => void;
  readonly reject: (error: KafkaError) => void;
}

export interface CommitQueueParts {
  readonly cluster: Cluster;
  readonly scope: Scope;
  readonly coordinator: Coordinator;
  readonly membership: Membership;
  readonly active: ReadonlyMap<string, AssignedPartition>;
  readonly onChange: () => void;
}

/**
 * Sends a member's commits, one request at a time so that a retry never overtakes a later commit. Calls that
 * wait share the next request, and the latest offset of each partition wins.
 */
export class CommitQueue {
  readonly #parts: CommitQueueParts;
  readonly #calls = new Set<Call>();
  #isSending = false;
  #lastError: KafkaError | undefined;

  constructor(parts: CommitQueueParts) {
    this.#parts = parts;
    parts.scope.onClose(() => {
      for (const call of this.#calls) this.#settle(call, clientClosed());
    });
  }

  /** With no offsets, it waits for the commits before it. */
  commit(offsets: Offsets, timeoutMs: number): Promise<void> {
    if (this.#parts.scope.isClosed) return Promise.reject(clientClosed());
    return new Promise((resolve, reject) => {
      const deadline = this.#parts.cluster.settings.clock.schedule(timeoutMs, () =>
        this.#settle(call, timedOut('Committing offsets', timeoutMs, this.#lastError)),
      );
      const call = { offsets, deadline, resolve, reject };
      this.#calls.add(call);
      if (!this.#isSending) this.#drain().catch(rethrow);
    });
  }

  /** Not once its topic is gone: that offset would skip records of a new topic with the same name. */
  owns(state: AssignedPartition): boolean {
    const { membership, active, cluster } = this.#parts;
    if (membership.isLost || active.get(partitionKey(state)) !== state) return false;
    if (cluster.cachedTopic(state.topic)?.id === state.topicId) return true;
    cluster.refresh(state.topic);
    return false;
  }

  async #drain(): Promise<void> {
    const { scope, cluster } = this.#parts;
    this.#isSending = true;
    for (let failures = 0; this.#calls.size > 0;) {
      this.#lastError = await this.#send();
      if (this.#lastError !== undefined) cluster.settings.contact.noteRetry(this.#lastError);
      failures = this.#lastError === undefined ? 0 : failures + 1;
      if (failures > 0) await scope.sleep(backoffMs(failures, cluster.settings.random));
    }
    this.#isSending = false;
  }

  /** Settles the calls that it can, and returns why others need another try. */
  async #send(): Promise<KafkaError | undefined> {
    const { cluster, coordinator, membership, onChange } = this.#parts;
    const offsets = new Map<AssignedPartition, GroupOffset>();
    for (const call of this.#calls) {
      const lost = [...call.offsets.keys()].find((state) => !this.owns(state));
      if (lost !== undefined) this.#settle(call, partitionLost(lost));
      else {
        for (const [state, position] of call.offsets) {
          offsets.set(state, { topic: state.topic, partition: state.partition, ...position });
        }
      }
    }
    const calls = [...this.#calls];
    const { generation } = membership;
    let failure: KafkaError | undefined;
    try {
      const { requestTimeoutMs } = cluster.settings;
      const refusals =
        generation && offsets.size > 0
          ? await commitOffsets(coordinator, generation, offsets.values(), requestTimeoutMs)
          : [];
      for (const { topic, partition, errorCode } of refusals) {
        // A retry might reach a new topic with that name.
        if (errorCode === ErrorCode.UNKNOWN_TOPIC_OR_PARTITION) throw unknownTopic(topic);
        failure = brokerError(errorCode, namePartition(topic, partition));
        if (generation === undefined || !STANDING.includes(errorCode)) throw failure;
        membership.refused(generation, errorCode);
        onChange();
        return failure;
      }
    } catch (error) {
      failure = asKafkaError(error);
      if (failure.retriable) return failure;
    }
    for (const call of calls) this.#settle(call, failure);
    return undefined;
  }

  #settle(call: Call, error: KafkaError | undefined): void {
    this.#calls.delete(call);
    call.deadline.cancel();
    if (error === undefined) call.resolve();
    else call.reject(error);
  }
}
