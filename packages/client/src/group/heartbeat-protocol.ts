import { ConsumerGroupHeartbeat, randomUuid } from '@highwater/protocol';
import { Mutex } from '@highwater/runtime/core';
import { asKafkaError, checkResult, KafkaError, nameGroup } from '../errors.ts';
import { HeartbeatMembership } from './heartbeat-membership.ts';
import type { JoinOutcome, MemberProtocol, ProtocolParts } from './member-contracts.ts';
import type { GroupSettings } from './settings.ts';

const LEAVE_EPOCH = -1;
/** A static member leaves with this, and keeps its partitions until its session ends. */
const PAUSE_EPOCH = -2;
/** The interval until the broker has told its own, and while a topic's id is being looked for. */
const HURRIED_INTERVAL_MS = 250;

/** A member's requests in the consumer protocol (KIP-848), in which heartbeats do everything. */
export class HeartbeatProtocol implements MemberProtocol {
  readonly membership: HeartbeatMembership;
  readonly #parts: ProtocolParts;
  readonly #settings: GroupSettings;
  /** Leaves time to try again within the session. */
  readonly #timeoutMs: number;
  /** A heartbeat must carry the epoch from the answer before it. */
  readonly #sending = new Mutex();
  #brokerIntervalMs = HURRIED_INTERVAL_MS;

  constructor(parts: ProtocolParts, settings: GroupSettings) {
    const { cluster, lifetime, onChange } = parts;
    this.membership = new HeartbeatMembership(settings, () => randomUuid(cluster.settings.random));
    this.#parts = parts;
    this.#settings = settings;
    this.#timeoutMs = Math.min(settings.sessionTimeoutMs / 3, cluster.settings.requestTimeoutMs);
    const stopListening = cluster.onUpdate(() => {
      this.#learnTopicIds();
      onChange();
    });
    lifetime.onClose(stopListening);
  }

  get heartbeatIntervalMs(): number {
    const maxMs = this.membership.lacksTopicIds ? HURRIED_INTERVAL_MS : Infinity;
    return Math.min(this.#brokerIntervalMs, this.#settings.heartbeatIntervalMs, maxMs);
  }

  async join(): Promise<JoinOutcome> {
    return (await this.heartbeat()) ? { status: 'member', assigned: undefined } : { status: 'failed' };
  }

  heartbeat(): Promise<boolean> {
    return this.#sending.run(() => this.#send());
  }

  async leave(memberId: string): Promise<void> {
    const { groupId, groupInstanceId: instanceId } = this.#settings;
    const body = {
      groupId,
      memberId,
      instanceId,
      memberEpoch: instanceId === null ? LEAVE_EPOCH : PAUSE_EPOCH,
    };
    await this.#sending.run(() =>
      this.#parts.coordinator.request(ConsumerGroupHeartbeat, body, { timeoutMs: this.#timeoutMs }),
    );
  }

  /** It repeats the fields that have not changed too. The answer then has the assignment, so losing one does no harm. */
  async #send(): Promise<boolean> {
    const { cluster, coordinator, active } = this.#parts;
    const { groupId, groupInstanceId: instanceId, serverAssignor, maxPollIntervalMs } = this.#settings;
    const { membership } = this;
    const report = membership.beginHeartbeat(active.values());
    if (report === undefined) return true;
    const body = { ...report, groupId, instanceId, serverAssignor, rebalanceTimeoutMs: maxPollIntervalMs };
    const sentAtMs = cluster.settings.clock.monotonicMs();
    try {
      const answer = await coordinator.request(ConsumerGroupHeartbeat, body, { timeoutMs: this.#timeoutMs });
      checkResult(nameGroup(groupId), answer);
      if (answer.heartbeatIntervalMs > 0) this.#brokerIntervalMs = answer.heartbeatIntervalMs;
      membership.answered(report, answer, sentAtMs);
    } catch (cause) {
      const error = explained(asKafkaError(cause), groupId);
      if (error.retriable) cluster.settings.reachability.noteRetry(error);
      membership.heartbeatFailed(report, error);
      return false;
    }
    this.#learnTopicIds();
    if (membership.lacksTopicIds) for (const topic of membership.topics) cluster.refresh(topic);
    return true;
  }

  #learnTopicIds(): void {
    this.membership.learnTopicIds((topic) => this.#parts.cluster.cachedTopic(topic)?.id);
  }
}

function explained(error: KafkaError, groupId: string): KafkaError {
  if (error.code !== 'UNSUPPORTED_VERSION') return error;
  const reason =
    "its coordinator does not offer the consumer protocol. Upgrade the cluster, or leave out groupProtocol: 'consumer'";
  return new KafkaError(error.code, `${nameGroup(groupId)}: ${reason}`, { cause: error });
}
