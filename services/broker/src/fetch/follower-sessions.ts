import type { Fetch, RequestOf } from '@highwater/protocol';
import type { Peer } from '@highwater/transport';
import type { Services } from '../requests/services.ts';
import type { Leadership } from '../partition/leadership.ts';
import type { Newcomers } from './long-poll.ts';
import { type FollowerId, PartitionRead, type PartitionRequest } from './partition-read.ts';

type Request = RequestOf<typeof Fetch>;

/** How often resting partitions are compared with their logs, for the changes that no append announces. */
const SWEEP_INTERVAL_MS = 250;
const MAX_INT32 = 2 ** 31 - 1;

/** What a follower last asked of one partition. It stands until the follower says otherwise. */
interface CachedPartition {
  readonly topicId: string;
  request: PartitionRequest;
  /** Set while the partition rests: the last answer, and the watcher that ends the rest. */
  rest:
    { readonly told: PartitionRead; readonly leadership: Leadership; readonly wake: () => void } | undefined;
}

export function nextSessionEpoch(epoch: number): number {
  return (epoch % MAX_INT32) + 1;
}

/**
 * One follower's fetch session (KIP-227), which makes a fetch cost what has changed and not what there is.
 *
 * A partition is active, and then treated as if each request named it, until an answer leaves an in-sync
 * follower with nothing to learn. It then rests, in no request and no response, until its log changes.
 * A partition that gets an error or a divergence leaves the session, and the follower names it again.
 */
export class FollowerSession implements Newcomers {
  readonly id: number;
  readonly watchers = new Set<() => void>();
  readonly #services: Pick<Services, 'clock' | 'metadata' | 'replicas'>;
  readonly #peer: Peer;
  readonly #follower: FollowerId;
  readonly #topics = new Map<string, Map<number, CachedPartition>>();
  /** Those that got records move to the back, so a full response starves nobody. */
  readonly #active = new Set<CachedPartition>();
  /** The reads of the fetch in progress, one for each of the first entries of `#active`. */
  #reads = new Map<CachedPartition, PartitionRead>();
  #nextEpoch = 0;
  #requestedAtMs = 0;
  #sweptAtMs = -Infinity;
  #isClosed = false;

  constructor(services: Services, id: number, peer: Peer, follower: FollowerId) {
    this.#services = services;
    this.id = id;
    this.#peer = peer;
    this.#follower = follower;
  }

  get hasNews(): boolean {
    return this.#active.size > this.#reads.size;
  }

  isContinuedBy({ sessionId, sessionEpoch, replicaState }: Request, peer: Peer): boolean {
    const isSameSender = peer === this.#peer && replicaState.replicaEpoch === this.#follower.replicaEpoch;
    return isSameSender && sessionId === this.id && sessionEpoch === this.#nextEpoch;
  }

  begin({ sessionEpoch, topics, forgottenTopicsData }: Request): void {
    this.#nextEpoch = nextSessionEpoch(sessionEpoch);
    for (const { topicId, partitions } of forgottenTopicsData) {
      for (const partition of partitions) this.#forget(this.#topics.get(topicId)?.get(partition));
    }
    for (const { topicId, partitions } of topics) {
      for (const request of partitions) {
        const partitionsByIndex = this.#topics.get(topicId) ?? new Map<number, CachedPartition>();
        const cached = partitionsByIndex.get(request.partition) ?? { topicId, request, rest: undefined };
        this.#topics.set(topicId, partitionsByIndex.set(request.partition, cached));
        this.#activate(cached);
        cached.request = request;
      }
    }
    this.#requestedAtMs = this.#services.clock.monotonicMs();
  }

  admit(reads: PartitionRead[]): void {
    const { metadata, replicas } = this.#services;
    this.#sweep();
    if (!this.hasNews) return;
    for (const cached of this.#active) {
      if (this.#reads.has(cached)) continue;
      const { topicId, request } = cached;
      const topic = metadata.cluster.topicsById.get(topicId);
      const read = new PartitionRead(topic, request, this.#follower);
      read.begin(replicas.leadershipForFollower(topic, request.partition, request.currentLeaderEpoch));
      this.#reads.set(cached, read);
      reads.push(read);
    }
  }

  /** Ends the fetch in progress, and returns its reads by topic. */
  finish(): { topicId: string; partitions: PartitionRead[] }[] {
    const responses: { topicId: string; partitions: PartitionRead[] }[] = [];
    const reads = this.#reads;
    this.#reads = new Map();
    for (const [cached, read] of reads) {
      const last = responses.at(-1);
      if (last?.topicId === cached.topicId) last.partitions.push(read);
      else responses.push({ topicId: cached.topicId, partitions: [read] });

      const { leadership } = read;
      if (leadership === undefined || this.#isClosed) this.#forget(cached);
      else if (this.#isUpToDate(cached, read, leadership)) this.#rest(cached, read, leadership);
      else if ((read.records?.sizeBytes ?? 0) > 0 && this.#active.delete(cached)) this.#active.add(cached);
    }
    return responses;
  }

  close(): void {
    this.#isClosed = true;
    for (const partitionsByIndex of this.#topics.values())
      for (const cached of partitionsByIndex.values()) this.#endRest(cached);
    this.#topics.clear();
  }

  /** Whether asking again, and answering again, would tell neither side anything. */
  #isUpToDate(
    { request }: CachedPartition,
    told: PartitionRead,
    { log, tracker, hasEnded }: Leadership,
  ): boolean {
    return (
      !hasEnded &&
      request.fetchOffset === log.logEndOffset &&
      told.highWatermark === log.logEndOffset &&
      told.logStartOffset === log.logStartOffset &&
      told.tombstoneHorizon === log.tombstoneHorizon &&
      tracker.isInSyncAt(this.#follower.replicaId, request.fetchOffset)
    );
  }

  #rest(cached: CachedPartition, told: PartitionRead, leadership: Leadership): void {
    const wake = (): void => {
      this.#activate(cached);
      for (const watcher of this.watchers) watcher();
    };
    this.#active.delete(cached);
    cached.rest = { told, leadership, wake };
    leadership.appendWatchers.add(wake);
  }

  #sweep(): void {
    const nowMs = this.#services.clock.monotonicMs();
    if (nowMs - this.#sweptAtMs < SWEEP_INTERVAL_MS) return;
    this.#sweptAtMs = nowMs;
    for (const partitionsByIndex of this.#topics.values()) {
      for (const cached of partitionsByIndex.values()) {
        const { rest } = cached;
        if (rest === undefined) continue;
        // A leader that cannot reach a controller goes on only while it hears from its followers.
        if (this.#isUpToDate(cached, rest.told, rest.leadership)) this.#noteCaughtUp(cached, rest.leadership);
        else this.#activate(cached);
      }
    }
  }

  #activate(cached: CachedPartition): void {
    this.#endRest(cached);
    this.#active.add(cached);
  }

  #endRest(cached: CachedPartition): void {
    if (cached.rest === undefined) return;
    const { leadership, wake } = cached.rest;
    cached.rest = undefined;
    leadership.appendWatchers.delete(wake);
    this.#noteCaughtUp(cached, leadership);
  }

  /** Each request during a rest stands for one that found the follower caught up. Only the last matters. */
  #noteCaughtUp({ request }: CachedPartition, { tracker }: Leadership): void {
    tracker.noteCaughtUp(this.#follower.replicaId, request.fetchOffset, this.#requestedAtMs);
  }

  #forget(cached: CachedPartition | undefined): void {
    if (cached === undefined) return;
    this.#endRest(cached);
    this.#active.delete(cached);
    const partitionsByIndex = this.#topics.get(cached.topicId);
    partitionsByIndex?.delete(cached.request.partition);
    if (partitionsByIndex?.size === 0) this.#topics.delete(cached.topicId);
  }
}

/** At most one session for each broker of the cluster. It belongs to the connection that opened it. */
export class FollowerSessions {
  readonly #services: Services;
  readonly #byBrokerId = new Map<number, FollowerSession>();
  #lastId = 0;

  constructor(services: Services) {
    this.#services = services;
  }

  /** The session that the request opens or continues, if any. */
  find(request: Request, peer: Peer): FollowerSession | undefined {
    const { replicaState: follower, sessionEpoch } = request;
    const current = this.#byBrokerId.get(follower.replicaId);
    if (sessionEpoch !== 0) return current?.isContinuedBy(request, peer) ? current : undefined;
    if (!this.#services.metadata.cluster.brokers.has(follower.replicaId)) return undefined;
    current?.close();
    this.#lastId = nextSessionEpoch(this.#lastId);
    const session = new FollowerSession(this.#services, this.#lastId, peer, follower);
    this.#byBrokerId.set(follower.replicaId, session);
    return session;
  }
}
