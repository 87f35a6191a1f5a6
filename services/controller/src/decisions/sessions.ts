import {
  type BrokerHeartbeat,
  type BrokerState,
  type LevelRange,
  partitionKey,
  type PartitionState,
} from '@highwater/metadata';
import type { RequestOf } from '@highwater/protocol';
import type { Peer } from '@highwater/transport';

export type Heartbeat = RequestOf<typeof BrokerHeartbeat>;
type LogEndReport = Heartbeat['logEnds'][number];
export type LogEnd = NonNullable<LogEndReport['end']>;

/**
 * A live broker reconnects at once when its connection closes, and the system closes a dead one's. So this
 * much silence after a close means that the process is gone, without waiting for the session's timeout.
 */
const RECONNECT_GRACE_MS = 400;

/** A disk may be slow for a while, so a broker is stuck only after this many session timeouts without progress. */
export const STUCK_SESSIONS = 2;

export interface Session {
  readonly brokerEpoch: number;
  deadlineMs: number;
  /** The connection that heartbeats arrive on. */
  peer: Peer | undefined;
  heartbeat: Heartbeat | undefined;
  logEnds: ReadonlyMap<string, LogEndReport>;
  /** The broker has at least what the controller had at its previous heartbeat. */
  isCaughtUp: boolean;
  versionAtHeartbeat: number | undefined;
  /** For how long its heartbeats have named the same version, though there was a later one. */
  behindForMs: number;
}

/** What the active controller has heard from each node. It is not stored: a new controller starts afresh. */
export class Sessions {
  readonly #timeoutMs: number;
  readonly #byBrokerId = new Map<number, Session>();
  readonly #controllers = new Map<number, { readonly levels: LevelRange; readonly deadlineMs: number }>();
  #nowMs: number;

  constructor(timeoutMs: number, monotonicMs: number) {
    this.#timeoutMs = timeoutMs;
    this.#nowMs = monotonicMs;
  }

  /**
   * Moves time on. Time beyond `maxStepMs` passed while the controller itself was stalled and could not
   * have heard anyone, so it does not count against the brokers.
   */
  advanceTo(monotonicMs: number, maxStepMs: number): void {
    const stalledMs = Math.max(0, monotonicMs - this.#nowMs - maxStepMs);
    for (const session of this.#byBrokerId.values()) session.deadlineMs += stalledMs;
    this.#nowMs = monotonicMs;
  }

  /** A broker that has not been heard from yet gets a full timeout from now. */
  of({ brokerId, brokerEpoch }: BrokerState): Session {
    let session = this.#byBrokerId.get(brokerId);
    if (session?.brokerEpoch !== brokerEpoch) {
      session = {
        brokerEpoch,
        deadlineMs: this.#nowMs + this.#timeoutMs,
        peer: undefined,
        heartbeat: undefined,
        logEnds: new Map(),
        isCaughtUp: false,
        versionAtHeartbeat: undefined,
        behindForMs: 0,
      };
      this.#byBrokerId.set(brokerId, session);
    }
    return session;
  }

  isLive(broker: BrokerState): boolean {
    return this.of(broker).deadlineMs > this.#nowMs;
  }

  /** Its heartbeats arrive, but its disk finishes nothing, or it takes in no change and so takes up no new role. */
  isStuck(broker: BrokerState): boolean {
    const { behindForMs, heartbeat } = this.of(broker);
    return Math.max(behindForMs, heartbeat?.diskStalledForMs ?? 0) > STUCK_SESSIONS * this.#timeoutMs;
  }

  /** Whether `broker` says that it cannot connect to this process of `other`. */
  cannotReach(broker: BrokerState, other: BrokerState): boolean {
    const { unreachableBrokers = [] } = this.of(broker).heartbeat ?? {};
    return unreachableBrokers.some(
      ({ brokerId, brokerEpoch }) => brokerId === other.brokerId && brokerEpoch === other.brokerEpoch,
    );
  }

  hear(broker: BrokerState, heartbeat: Heartbeat, peer: Peer, metadataVersion: number): void {
    const session = this.of(broker);
    const deadlineMs = this.#nowMs + this.#timeoutMs;
    session.isCaughtUp = heartbeat.metadataVersion >= (session.versionAtHeartbeat ?? metadataVersion);
    const isStill = !session.isCaughtUp && heartbeat.metadataVersion === session.heartbeat?.metadataVersion;
    const sinceLastMs = Math.min(deadlineMs - session.deadlineMs, this.#timeoutMs);
    session.behindForMs = isStill ? session.behindForMs + sinceLastMs : 0;
    session.deadlineMs = deadlineMs;
    session.peer = peer;
    session.heartbeat = heartbeat;
    session.logEnds = new Map(heartbeat.logEnds.map((report) => [partitionKey(report), report]));
    session.versionAtHeartbeat = metadataVersion;
  }

  hearController(controllerId: number, { minLevel, maxLevel }: LevelRange): void {
    this.#controllers.set(controllerId, {
      levels: { minLevel, maxLevel },
      deadlineMs: this.#nowMs + this.#timeoutMs,
    });
  }

  /** Undefined for a controller that has been silent for a session. */
  levelsOfController(controllerId: number): LevelRange | undefined {
    const heard = this.#controllers.get(controllerId);
    return heard !== undefined && heard.deadlineMs > this.#nowMs ? heard.levels : undefined;
  }

  expire(broker: BrokerState): void {
    this.of(broker).deadlineMs = -Infinity;
  }

  disconnected(peer: Peer): void {
    for (const session of this.#byBrokerId.values()) {
      if (session.peer !== peer) continue;
      session.peer = undefined;
      session.deadlineMs = Math.min(session.deadlineMs, this.#nowMs + RECONNECT_GRACE_MS);
    }
  }

  /** Where a broker's log ends since the partition lost its leader: null if it failed, undefined if unknown. */
  logEndOf(broker: BrokerState, partition: PartitionState): LogEnd | null | undefined {
    const report = this.of(broker).logEnds.get(partitionKey(partition));
    return report?.leaderEpoch === partition.leaderEpoch ? report.end : undefined;
  }
}
