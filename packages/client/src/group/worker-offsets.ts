import {
  CommitWorkerOffsets,
  randomUuid,
  type RequestInit,
  type ResponseOf,
  ZERO_UUID,
} from '@highwater/protocol';
import type { Cluster } from '../cluster/cluster.ts';
import { Lifetime } from '../cluster/lifetime.ts';
import { checkResult, type KafkaError, nameGroup } from '../errors.ts';
import type { Position, TopicPartition } from '../types.ts';
import { Coordinator } from '../cluster/coordinator.ts';
import { checkGroupId } from './settings.ts';

const NO_EPOCH = -1;
/** Each group has a connection of its own, since a commit holds up whatever follows it. */
const MAX_IDLE_CONNECTIONS = 256;
/** Replicas that have only restarted are back in sync within this. After it, the call fails with the reason. */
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

interface GroupConnection {
  readonly lifetime: Lifetime;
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
  readonly #lifetime: Lifetime;
  /** The least recently used first. */
  readonly #connections = new Map<string, GroupConnection>();
  readonly #maxIdleConnections: number;

  constructor(cluster: Cluster, maxIdleConnections = MAX_IDLE_CONNECTIONS) {
    this.#maxIdleConnections = maxIdleConnections;
    this.#cluster = cluster;
    this.#lifetime = new Lifetime(cluster.settings);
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
    const action = "Reaching the group's coordinator";
    const { offsets } = await this.#lifetime.retry(action, timeoutMs, () => this.#send(body), isFinal);
    return offsets.map((stored) => ({
      ...stored,
      leaderEpoch: stored.leaderEpoch < 0 ? undefined : stored.leaderEpoch,
    }));
  }

  close(): void {
    this.#lifetime.close();
    for (const { lifetime } of this.#connections.values()) lifetime.close();
    this.#connections.clear();
  }

  async #send(
    body: RequestInit<typeof CommitWorkerOffsets>,
  ): Promise<ResponseOf<typeof CommitWorkerOffsets>> {
    const { groupId } = body;
    const timeoutMs = this.#cluster.settings.requestTimeoutMs;
    const connection = this.#connections.get(groupId) ?? this.#open(groupId);
    this.#connections.delete(groupId);
    this.#connections.set(groupId, connection);
    connection.callCount++;
    try {
      const response = await connection.coordinator.request(CommitWorkerOffsets, body, { timeoutMs });
      return checkResult(nameGroup(groupId), response);
    } finally {
      connection.callCount--;
      this.#closeIdle();
    }
  }

  #open(groupId: string): GroupConnection {
    const lifetime = new Lifetime(this.#cluster.settings);
    return { lifetime, coordinator: new Coordinator(this.#cluster, lifetime, groupId), callCount: 0 };
  }

  #closeIdle(): void {
    for (const [groupId, { lifetime, callCount }] of this.#connections) {
      if (this.#connections.size <= this.#maxIdleConnections) return;
      if (callCount > 0) continue;
      lifetime.close();
      this.#connections.delete(groupId);
    }
  }
}
