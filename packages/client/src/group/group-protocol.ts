import {
  DecodeError,
  ErrorCode,
  Heartbeat,
  JoinGroup,
  LeaveGroup,
  type ResponseOf,
  SyncGroup,
} from '@highwater/protocol';
import { asKafkaError, KafkaError, nameGroup } from '../errors.ts';
import type { TopicPartition } from '../types.ts';
import { assign } from './assignors.ts';
import {
  decodeAssignment,
  decodeSubscription,
  encodeAssignment,
  encodeSubscription,
  PROTOCOL_TYPE,
} from './consumer-protocol.ts';
import type {
  AssignedTopics,
  Generation,
  JoinOutcome,
  MemberProtocol,
  ProtocolParts,
} from './member-contracts.ts';
import { type Attempt, Membership } from './membership.ts';
import type { GroupSettings } from './settings.ts';
import { countPartitions } from './topic-watch.ts';

/** A member's requests in the classic group protocol. */
export class GroupProtocol implements MemberProtocol {
  readonly membership: Membership;
  readonly heartbeatIntervalMs: number;
  readonly #parts: ProtocolParts;
  readonly #settings: GroupSettings;
  /**
   * Leaves time to try again within the session. That goes for a join too, though it may rightly wait longer:
   * sending it again costs nothing, and a connection that died in silence would otherwise cost minutes.
   */
  readonly #timeoutMs: number;

  constructor(parts: ProtocolParts, settings: GroupSettings) {
    this.membership = new Membership(settings);
    this.heartbeatIntervalMs = settings.heartbeatIntervalMs;
    this.#parts = parts;
    this.#settings = settings;
    this.#timeoutMs = Math.min(settings.sessionTimeoutMs / 2, parts.cluster.settings.requestTimeoutMs);
  }

  async join(): Promise<JoinOutcome> {
    const attempt = this.membership.beginJoin();
    try {
      return await this.#join(attempt);
    } catch (cause) {
      const error = asKafkaError(cause);
      this.#parts.cluster.settings.reachability.noteRetry(error);
      this.membership.joinFailed(attempt, error);
      return { status: 'failed' };
    }
  }

  async heartbeat(generation: Generation): Promise<boolean> {
    const { cluster, coordinator } = this.#parts;
    const { membership } = this;
    const sentAtMs = cluster.settings.clock.monotonicMs();
    const body = { groupId: this.#settings.groupId, ...generation };
    try {
      const { errorCode } = await coordinator.request(Heartbeat, body, { timeoutMs: this.#timeoutMs });
      membership.heartbeatAnswered(generation, errorCode, sentAtMs);
      return true;
    } catch (cause) {
      const error = asKafkaError(cause);
      if (error.retriable) cluster.settings.reachability.noteRetry(error);
      else membership.fail(error);
      return false;
    }
  }

  async leave(memberId: string, reason: string): Promise<void> {
    const body = { groupId: this.#settings.groupId, memberId, members: [{ memberId, reason }] };
    await this.#parts.coordinator.request(LeaveGroup, body, { timeoutMs: this.#timeoutMs });
  }

  async #join(attempt: Attempt): Promise<JoinOutcome> {
    const { cluster, coordinator } = this.#parts;
    const { membership } = this;
    const { groupId, groupInstanceId, sessionTimeoutMs, maxPollIntervalMs, assignors } = this.#settings;
    const common = { groupId, groupInstanceId, protocolType: PROTOCOL_TYPE };
    const call = { timeoutMs: this.#timeoutMs, isSlow: true };
    const refused = (errorCode: number, memberId?: string): JoinOutcome => {
      membership.joinRefused(attempt, errorCode, memberId);
      const isRoutine =
        errorCode === ErrorCode.MEMBER_ID_REQUIRED || errorCode === ErrorCode.REBALANCE_IN_PROGRESS;
      return { status: isRoutine ? 'again' : 'failed' };
    };

    const protocols = assignors.map((name) => ({
      name,
      metadata: encodeSubscription(attempt.subscription, name),
    }));
    const timeouts = { sessionTimeoutMs, rebalanceTimeoutMs: maxPollIntervalMs };
    const joinBody = { ...common, ...timeouts, memberId: attempt.memberId, protocols };
    const joined = await coordinator.request(JoinGroup, joinBody, call);
    const { memberId, generationId, protocolName } = joined;
    if (joined.errorCode !== ErrorCode.NONE) return refused(joined.errorCode, memberId);
    if (!membership.joined(attempt, memberId, generationId)) return { status: 'again' };

    const { assigned, assignments = [] } = joined.leader === memberId ? await this.#lead(joined) : {};
    const syncBody = { ...common, memberId, generationId, protocolName, assignments };
    const synced = await coordinator.request(SyncGroup, syncBody, call);
    if (synced.errorCode !== ErrorCode.NONE) return refused(synced.errorCode);
    const nowMs = cluster.settings.clock.monotonicMs();
    membership.synced(attempt, generationId, this.#readAssignment(synced.assignment), nowMs);
    return { status: 'member', assigned };
  }

  async #lead(
    joined: ResponseOf<typeof JoinGroup>,
  ): Promise<{ assigned?: AssignedTopics; assignments?: { memberId: string; assignment: Buffer }[] }> {
    const name = this.#settings.assignors.find((offered) => offered === joined.protocolName);
    if (name === undefined) throw this.#badResponse('the coordinator chose an assignor that was not offered');
    const members = joined.members.map((member) => ({ ...member, ...decodeSubscription(member.metadata) }));
    const topics = [...new Set(members.flatMap((member) => member.topics))];
    const counts = await countPartitions(this.#parts.cluster, topics);
    // A static leader that has restarted watches the topics again, and the assignment stands (KIP-814).
    if (joined.skipAssignment) return { assigned: { topics, counts } };
    const assignments = [...assign(name, members, counts)].map(([memberId, partitions]) => ({
      memberId,
      assignment: encodeAssignment(partitions),
    }));
    return { assigned: { topics, counts }, assignments };
  }

  #readAssignment(bytes: Buffer): TopicPartition[] {
    try {
      return decodeAssignment(bytes);
    } catch (cause) {
      if (!(cause instanceof DecodeError)) throw cause;
      throw this.#badResponse(`cannot read the leader's assignment: ${cause.message}`, cause);
    }
  }

  #badResponse(reason: string, cause?: unknown): KafkaError {
    return new KafkaError('BAD_RESPONSE', `${nameGroup(this.#settings.groupId)}: ${reason}`, { cause });
  }
}
