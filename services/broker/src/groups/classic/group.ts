import { ErrorCode } from '@highwater/protocol';
import { textBytes } from '../../coordinator/memory-budget.ts';
import type { ReadOnly } from '../../coordinator/state-machine.ts';
import {
  type JoinReply,
  type Member,
  MEMBER_BYTES,
  memberBytes,
  metadataOf,
  type Protocols,
  subscribedTopics,
} from './member.ts';
import type { StoredGroup } from './records.ts';

const PENDING_ID_BYTES = 768;

/** Kafka's names, which clients show. */
export type GroupState = 'Empty' | 'PreparingRebalance' | 'CompletingRebalance' | 'Stable';

const NEXT_STATES: Readonly<Record<GroupState, readonly GroupState[]>> = {
  Empty: ['PreparingRebalance'],
  PreparingRebalance: ['CompletingRebalance', 'Empty'],
  CompletingRebalance: ['Stable', 'PreparingRebalance'],
  Stable: ['PreparingRebalance'],
};

export interface Identity {
  readonly memberId: string;
  readonly groupInstanceId: string | null;
}

/**
 * The membership of a group of the classic protocol, which `rebalance.ts` moves between states. All of it is soft
 * state. As in Kafka, a group is stored only when it becomes stable or empty, so a new coordinator starts from
 * there, and members that were in a rebalance join again.
 */
export class ClassicGroup {
  readonly groupId: string;
  /** Oldest first. */
  readonly members = new Map<string, Member>();
  /** Ids that were handed out and have yet to come back in a join, with when to stop waiting (KIP-394). */
  readonly pendingIds = new Map<string, number>();
  generationId: number;
  /** Empty for a group that only stores offsets. */
  protocolType: string;
  protocolName: string | null;
  leaderId: string | null;
  /** When a rebalance stops waiting for joins, and after that for syncs. */
  phaseDeadlineMs = Infinity;
  /** While a first rebalance waits for further members: until when. */
  initialDelayUntilMs: number | undefined;
  /** Set by a change that the decision under way must store. */
  mustStore = false;
  stateTimestampMs: number;
  #state: GroupState;

  /** Each stored member gets a full session to find its coordinator. */
  constructor(groupId: string, stored: ReadOnly<StoredGroup> | undefined, monotonicMs: number) {
    this.groupId = groupId;
    this.protocolType = stored?.protocolType ?? '';
    this.generationId = stored?.generationId ?? 0;
    this.protocolName = stored?.protocolName ?? null;
    this.leaderId = stored?.leaderId ?? null;
    for (const { subscription, ...member } of stored?.members ?? []) {
      this.members.set(member.memberId, {
        ...member,
        protocols: [{ name: this.protocolName ?? '', metadata: subscription }],
        sessionDeadlineMs: monotonicMs + member.sessionTimeoutMs,
        owesSync: false,
      });
    }
    this.#state = this.members.size > 0 ? 'Stable' : 'Empty';
    this.stateTimestampMs = stored?.stateTimestampMs ?? 0;
  }

  get state(): GroupState {
    return this.#state;
  }

  /** False if it holds nothing that its stored record does not. */
  get isActive(): boolean {
    return this.#state !== 'Empty' || this.pendingIds.size > 0;
  }

  moveTo(state: GroupState, nowMs: number): void {
    if (!NEXT_STATES[this.#state].includes(state))
      throw new Error(`A group cannot go from ${this.#state} to ${state}`);
    this.#state = state;
    this.stateTimestampMs = Math.floor(nowMs);
    this.mustStore = state === 'Stable' || state === 'Empty';
  }

  /** Stores that an empty group was in use, since its offsets are kept for their retention time from then. */
  storeUse(nowMs: number): void {
    // The first release takes a group of generation 0 to have no record, and would never delete this one.
    this.generationId ||= 1;
    this.stateTimestampMs = Math.floor(nowMs);
    this.mustStore = true;
  }

  staticMember(groupInstanceId: string | null): Member | undefined {
    if (groupInstanceId === null) return undefined;
    return [...this.members.values()].find((member) => member.groupInstanceId === groupInstanceId);
  }

  /** The member, or the error for someone who is not one, or has been replaced by a restart of itself. */
  identify({ memberId, groupInstanceId }: Identity): Member | number {
    const member = this.members.get(memberId);
    if (member !== undefined && (groupInstanceId === null || member.groupInstanceId === groupInstanceId))
      return member;
    return this.staticMember(groupInstanceId) ? ErrorCode.FENCED_INSTANCE_ID : ErrorCode.UNKNOWN_MEMBER_ID;
  }

  identifyInGeneration(identity: Identity, generationId: number): Member | number {
    const member = this.identify(identity);
    return typeof member === 'number' || generationId === this.generationId
      ? member
      : ErrorCode.ILLEGAL_GENERATION;
  }

  /** Whether a member that offers these would leave the group a protocol in common. */
  accepts(protocolType: string, protocols: Protocols, replaced: Member | undefined): boolean {
    const others = [...this.members.values()].filter((member) => member !== replaced);
    if (protocolType === '' || (this.members.size > 0 && protocolType !== this.protocolType)) return false;
    return protocols.some(({ name }) => others.every((member) => offers(member, name)));
  }

  /** Of the protocols that all offer, the one that most members like best. */
  chooseProtocol(): string | null {
    const members = [...this.members.values()];
    const common = (members[0]?.protocols ?? []).filter(({ name }) =>
      members.every((member) => offers(member, name)),
    );
    const votes = new Map(common.map(({ name }) => [name, 0]));
    for (const { protocols } of members) {
      const name = protocols.find((protocol) => votes.has(protocol.name))?.name;
      if (name !== undefined) votes.set(name, (votes.get(name) ?? 0) + 1);
    }
    return [...votes].sort(([, a], [, b]) => b - a)[0]?.[0] ?? null;
  }

  joinReply({ memberId }: Member): JoinReply {
    const { generationId, protocolType, protocolName, leaderId } = this;
    const listed = memberId === leaderId ? [...this.members.values()] : [];
    const members = listed.map((member) => ({ ...member, metadata: metadataOf(member, protocolName) }));
    return { generationId, protocolType, protocolName, leader: leaderId ?? '', memberId, members };
  }

  /** The topics that members may be reading, or undefined if that cannot be told. */
  subscribedTopics(): ReadonlySet<string> | undefined {
    const lists = [...this.members.values()].flatMap(({ protocols }) =>
      protocols.map(({ metadata }) => subscribedTopics(metadata)),
    );
    if (lists.length > 0 && (this.protocolType !== 'consumer' || lists.includes(undefined))) return undefined;
    return new Set(lists.flatMap((topics) => topics ?? []));
  }

  /** It shares only buffers with the group, and those are never written to. */
  toStored(): StoredGroup {
    const { protocolType, generationId, protocolName, leaderId, stateTimestampMs } = this;
    const members = [...this.members.values()].map((member) => ({
      memberId: member.memberId,
      groupInstanceId: member.groupInstanceId,
      clientId: member.clientId,
      clientHost: member.clientHost,
      rebalanceTimeoutMs: member.rebalanceTimeoutMs,
      sessionTimeoutMs: member.sessionTimeoutMs,
      subscription: metadataOf(member, protocolName),
      assignment: member.assignment,
    }));
    return { protocolType, generationId, protocolName, leaderId, stateTimestampMs, members };
  }

  /** About what it takes on the heap, with whatever only its stored record still holds during a rebalance. */
  sizeBytes(stored: ReadOnly<StoredGroup> | undefined): number {
    let sizeBytes = textBytes(this.protocolType) + this.pendingIds.size * PENDING_ID_BYTES;
    for (const member of this.members.values()) sizeBytes += memberBytes(member) + member.assignment.length;
    for (const { memberId, clientId, groupInstanceId, subscription, assignment } of stored?.members ?? []) {
      const member = this.members.get(memberId);
      if (member === undefined) sizeBytes += MEMBER_BYTES + textBytes(clientId + (groupInstanceId ?? ''));
      if (!member?.protocols.some(({ metadata }) => metadata === subscription))
        sizeBytes += subscription.length;
      if (member?.assignment !== assignment) sizeBytes += assignment.length;
    }
    return sizeBytes;
  }
}

function offers({ protocols }: Member, protocolName: string): boolean {
  return protocols.some(({ name }) => name === protocolName);
}
