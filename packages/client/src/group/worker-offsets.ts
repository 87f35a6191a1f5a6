import { CommitWorkerOffsets, ErrorCode, randomUuid, type ResponseOf, ZERO_UUID } from '@highwater/protocol';
import type { Cluster } from '../cluster/cluster.ts';
import { Scope } from '../cluster/scope.ts';
import { brokerError, type KafkaError, nameGroup } from '../errors.ts';
import type { Position, TopicPartition } from '../types.ts';
import { Coordinator } from './coordinator.ts';
import { checkGroupId } from './settings.ts';

const NO_EPOCH = -1;
/** Each group has a connection of its own, since a commit holds up whatever follows it. */
const MAX_IDLE_CONNECTIONS = 256;
/** Replicas that have only restarted are back in sync within this. Otherwise the worker is better told why it waits. */
const REPLICA_PATIENCE_MS = 1_000;

export interface WorkerOffset extends TopicPartition, Position {
  readonly topicId: string;
  readonly metadata: string;
  /** Differs after every commit by anyone, even of the same offset. */
  readonly revision: string;
}

export interface WorkerCommit extends TopicPartition, Position {
  readonly topicId: string;
  readonly metadata?: string | undefined;
  /** The revision that this may replace, or null if there must be no offset yet. Default: whatever is there. */
  readonly expectedRevision?: string | null | undefined;
}

export interface WorkerCall {
  readonly groupId: string;
  /**
   * Keeps Kafka-protocol members, and holders of another name, out of the group for `holdMs` from now, in place
   * of any earlier hold. It also keeps the offsets from expiring.
   */
  readonly hold?: { readonly holder: string; readonly holdMs: number } | undefined;
  /** Whose offsets to return. Default: every topic's. */
  readonly topics?: readonly string[] | undefined;
  /** From `newRevision`. Give the same one to make a repeat of an earlier call succeed as that did. */
  readonly revision?: string | undefined;
}

interface Link {
  readonly scope: Scope;
  readonly coordinator: Coordinator;
  callCount: number;
}

/**
 * The offsets of groups that have workers instead of members. Only Highwater's brokers serve this.
 *
 * Calls reject with `NON_EMPTY_GROUP` if the group has members, `INCONSISTENT_GROUP_PROTOCOL` if another holder
 * has it, and `INVALID_UPDATE_VERSION` if a revision is not the expected one. Nothing is stored then.
 */
export class WorkerOffsets {
  readonly #cluster: Cluster;
  readonly #scope: Scope;
  /** The least recently used first. */
  readonly #links = new Map<string, Link>();
  readonly #maxIdleConnections: number;

  constructor(cluster: Cluster, maxIdleConnections = MAX_IDLE_CONNECTIONS) {
    this.#maxIdleConnections = maxIdleConnections;
    this.#cluster = cluster;
    this.#scope = new Scope(cluster.settings);
  }

  newRevision(): string {
    return randomUuid(this.#cluster.settings.random);
  }

  fetch(call: WorkerCall): Promise<WorkerOffset[]> {
    return this.commit(call, []);
  }

  /** Stores all of `commits` or none, and returns the group's offsets as they then are. */
  async commit(call: WorkerCall, commits: readonly WorkerCommit[]): Promise<WorkerOffset[]> {
    const { groupId, hold, topics = null, revision = this.newRevision() } = call;
    const { clock, requestTimeoutMs: timeoutMs } = this.#cluster.settings;
    const body = {
      groupId: checkGroupId(groupId),
      holder: hold?.holder ?? '',
      holdMs: Math.ceil(hold?.holdMs ?? 0),
      revision,
      topics,
      commits: commits.map(({ leaderEpoch = NO_EPOCH, metadata = '', expectedRevision, ...commit }) => {
        const expectedRevisions = expectedRevision === undefined ? [] : [expectedRevision ?? ZERO_UUID];
        return { ...commit, leaderEpoch, metadata, expectedRevisions };
      }),
    };
    const startedAtMs = clock.monotonicMs();
    const isFinal = ({ code }: KafkaError): boolean =>
      code === 'NOT_ENOUGH_REPLICAS' && clock.monotonicMs() - startedAtMs >= REPLICA_PATIENCE_MS;
    const attempt = async (): Promise<ResponseOf<typeof CommitWorkerOffsets>> => {
      const response = await this.#withCoordinator(groupId, (coordinator) =>
        coordinator.request(CommitWorkerOffsets, body, {
          timeoutMs,
          errorCodes: ({ errorCode }) => [errorCode],
        }),
      );
      if (response.errorCode === ErrorCode.NONE) return response;
      throw brokerError(response.errorCode, nameGroup(groupId), response.errorMessage);
    };
    const { offsets } = await this.#scope.retry(
      "Reaching the group's coordinator",
      timeoutMs,
      attempt,
      isFinal,
    );
    return offsets.map((stored) => ({
      ...stored,
      leaderEpoch: stored.leaderEpoch < 0 ? undefined : stored.leaderEpoch,
    }));
  }

  close(): void {
    this.#scope.close();
    for (const { scope } of this.#links.values()) scope.close();
    this.#links.clear();
  }

  async #withCoordinator<T>(groupId: string, use: (coordinator: Coordinator) => Promise<T>): Promise<T> {
    const link = this.#links.get(groupId) ?? this.#open(groupId);
    this.#links.delete(groupId);
    this.#links.set(groupId, link);
    link.callCount++;
    try {
      return await use(link.coordinator);
    } finally {
      link.callCount--;
      this.#closeSpareLinks();
    }
  }

  #open(groupId: string): Link {
    const scope = new Scope(this.#cluster.settings);
    return { scope, coordinator: new Coordinator(this.#cluster, scope, groupId), callCount: 0 };
  }

  #closeSpareLinks(): void {
    for (const [groupId, { scope, callCount }] of this.#links) {
      if (this.#links.size <= this.#maxIdleConnections) return;
      if (callCount > 0) continue;
      scope.close();
      this.#links.delete(groupId);
    }
  }
}
