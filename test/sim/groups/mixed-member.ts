/** The least that a member of either protocol has to do, on a network that loses its replies and delays its requests. */
import { OFFSETS_TOPIC } from '@highwater/metadata';
import {
  type Api,
  ConsumerGroupHeartbeat,
  ErrorCode,
  errorName,
  Heartbeat,
  JoinGroup,
  LeaveGroup,
  randomUuid,
  type RequestInit,
  type ResponseOf,
  SyncGroup,
} from '@highwater/protocol';
import { type ClientConnection, ConnectionError } from '@highwater/transport';
import {
  decodeAssignment,
  decodeSubscription,
  encodeAssignment,
  encodeSubscription,
} from '../../../packages/client/src/group/consumer-protocol.ts';
import { GROUP_TOPIC, type Run } from '../random/run.ts';
import type { Dice } from '../world/dice.ts';
import { Violation } from '../world/world.ts';

export const MIXED_GROUP_ID = 'mixed';
export const SESSION_MS = 2_000;
export const INTERVAL_MS = 300;
/** Longer than a run, so that a member can tell from its session alone that it has not been fenced. */
const REBALANCE_TIMEOUT_MS = 600_000;
const MISHAP_RATE = 0.04;
const groupId = MIXED_GROUP_ID;
const RETRIED: readonly number[] = [
  ErrorCode.NOT_COORDINATOR,
  ErrorCode.COORDINATOR_NOT_AVAILABLE,
  ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
  ErrorCode.UNRELEASED_INSTANCE_ID,
];
const EXPECTED: readonly number[] = [
  ErrorCode.NONE,
  ErrorCode.REBALANCE_IN_PROGRESS,
  ErrorCode.MEMBER_ID_REQUIRED,
];
const FENCED: readonly number[] = [
  ErrorCode.UNKNOWN_MEMBER_ID,
  ErrorCode.ILLEGAL_GENERATION,
  ErrorCode.FENCED_MEMBER_EPOCH,
  ErrorCode.FENCED_INSTANCE_ID,
  ErrorCode.GROUP_ID_NOT_FOUND,
];

export type Kind = 'consumer' | 'static' | 'pattern' | 'cooperative' | 'eager';

/** One process. It calls `onChange` whenever it may have come to own more. */
export class MixedMember {
  readonly name: string;
  readonly kind: Kind;
  owned: readonly number[] = [];
  /** Until then, no coordinator can have ended its session. */
  leaseUntilMs = 0;
  /** Set it to end the process, with or without a word to the coordinator. */
  ending: 'leave' | 'crash' | undefined;
  readonly #run: Run;
  readonly #dice: Dice;
  readonly #onChange: () => void;
  #connection: { readonly brokerId: number; readonly open: ClientConnection } | undefined;

  constructor(run: Run, name: string, kind: Kind, onChange: () => void) {
    this.name = name;
    this.kind = kind;
    this.#run = run;
    this.#dice = run.sim.dice.fork();
    this.#onChange = onChange;
  }

  get isClassic(): boolean {
    return this.kind === 'cooperative' || this.kind === 'eager';
  }

  /** Joins again as a new member each time that it is fenced. */
  async live(): Promise<void> {
    while (this.#isRunning()) {
      await (this.isClassic ? this.#speakClassic() : this.#speakConsumer());
      this.owned = [];
      await this.#run.sim.sleep(this.#dice.scale(1, INTERVAL_MS));
    }
    this.#connection?.open.close();
  }

  #isRunning(): boolean {
    return this.ending === undefined;
  }

  async #speakConsumer(): Promise<void> {
    const { topicId } = this.#run.cluster.partition(GROUP_TOPIC);
    const identity = {
      groupId,
      memberId: randomUuid(this.#dice.random),
      instanceId: this.kind === 'static' ? this.name : null,
    };
    const subscription =
      this.kind === 'pattern'
        ? { subscribedTopicRegex: `${GROUP_TOPIC}+` }
        : { subscribedTopicNames: [GROUP_TOPIC] };
    let [memberEpoch, isFull, mustReport] = [0, true, true];
    while (this.#isRunning()) {
      const reply = await this.#ask(ConsumerGroupHeartbeat, {
        ...identity,
        memberEpoch,
        ...(isFull && { ...subscription, rebalanceTimeoutMs: REBALANCE_TIMEOUT_MS }),
        ...((isFull || mustReport) && {
          topicPartitions: this.owned.length > 0 ? [{ topicId, partitions: this.owned }] : [],
        }),
      });
      if (reply === 'fenced') return;
      isFull = reply === 'unknown';
      mustReport = reply !== 'unknown' && reply.assignment !== null;
      if (reply !== 'unknown') memberEpoch = reply.memberEpoch;
      if (reply !== 'unknown' && reply.assignment !== null)
        await this.#take(reply.assignment.topicPartitions[0]?.partitions ?? []);
      else await this.#run.sim.sleep(reply === 'unknown' ? INTERVAL_MS / 3 : reply.heartbeatIntervalMs);
    }
    this.owned = [];
    if (this.ending === 'leave')
      await this.#ask(ConsumerGroupHeartbeat, {
        ...identity,
        memberEpoch: identity.instanceId === null ? -1 : -2,
      });
  }

  async #speakClassic(): Promise<void> {
    const member = { groupId, memberId: '', generationId: -1 };
    let mustJoin = true;
    while (this.#isRunning()) {
      if (mustJoin) {
        const outcome = await this.#joinAndSync(member);
        if (outcome === 'fenced') return;
        mustJoin = outcome === 'again';
        continue;
      }
      await this.#run.sim.sleep(INTERVAL_MS);
      const reply = await this.#ask(Heartbeat, member);
      if (reply === 'fenced') return;
      mustJoin = reply !== 'unknown' && reply.errorCode === ErrorCode.REBALANCE_IN_PROGRESS;
    }
    this.owned = [];
    if (this.ending === 'leave') await this.#ask(LeaveGroup, { ...member, members: [member] });
  }

  async #joinAndSync(member: {
    groupId: string;
    memberId: string;
    generationId: number;
  }): Promise<'done' | 'again' | 'fenced'> {
    if (this.kind === 'eager') this.owned = [];
    const owned = this.owned.map((partition) => ({ topic: GROUP_TOPIC, partition }));
    const metadata = encodeSubscription(
      { topics: [GROUP_TOPIC], owned, generationId: member.generationId },
      'any',
    );
    const protocol = {
      protocolType: 'consumer',
      protocolName: 'any',
      protocols: [{ name: 'any', metadata }],
    };
    const timeouts = { sessionTimeoutMs: SESSION_MS, rebalanceTimeoutMs: REBALANCE_TIMEOUT_MS };
    const joined = await this.#ask(JoinGroup, { ...member, ...protocol, ...timeouts });
    // The classic protocol cannot tell a late join from a new one, so a member that may have one under way gives up its id.
    if (joined === 'fenced' || joined === 'unknown') return 'fenced';
    member.memberId = joined.memberId;
    if (joined.errorCode !== ErrorCode.NONE) return 'again';
    member.generationId = joined.generationId;
    const synced = await this.#ask(SyncGroup, {
      ...member,
      ...protocol,
      assignments: this.#assignAsLeader(joined.members),
    });
    if (synced === 'fenced') return synced;
    if (synced === 'unknown' || synced.errorCode !== ErrorCode.NONE) return 'again';
    const hasReleased = await this.#take(
      decodeAssignment(synced.assignment).map(({ partition }) => partition),
    );
    return hasReleased ? 'again' : 'done';
  }

  /** Round robin, which holds a partition back while another member owns it. */
  #assignAsLeader(
    members: ResponseOf<typeof JoinGroup>['members'],
  ): { memberId: string; assignment: Buffer }[] {
    const all = Array.from({ length: this.#run.plan.groupPartitionCount }, (_, partition) => ({
      topic: GROUP_TOPIC,
      partition,
    }));
    return members.map(({ memberId }, index) => {
      const taken = members.flatMap((other) =>
        other.memberId === memberId ? [] : decodeSubscription(other.metadata).owned,
      );
      const share = all.filter(
        ({ partition }) =>
          partition % members.length === index && !taken.some((each) => each.partition === partition),
      );
      return { memberId, assignment: encodeAssignment(share) };
    });
  }

  /** It takes new partitions at once, and is slow to give up old ones. Returns whether there were any. */
  async #take(partitions: readonly number[]): Promise<boolean> {
    this.owned = [...new Set([...this.owned, ...partitions])];
    this.#onChange();
    const mustRelease = this.owned.length > partitions.length;
    if (mustRelease) await this.#run.sim.sleep(this.#dice.scale(1, SESSION_MS / 3));
    this.owned = partitions;
    return mustRelease;
  }

  async #ask<A extends Api>(api: A, body: RequestInit<A>): Promise<ResponseOf<A> | 'fenced' | 'unknown'> {
    const { sim, cluster } = this.#run;
    const coordinatorId = (): number => cluster.partition(OFFSETS_TOPIC).leader;
    const hasMishap = (): boolean => !this.#run.isHealing() && this.#dice.chance(MISHAP_RATE);
    try {
      const brokerId = coordinatorId() < 0 ? 1 : coordinatorId();
      const connection = (this.#connection ??= {
        brokerId,
        open: await sim.client.connect(cluster.broker(brokerId)),
      });
      const send = (): Promise<ResponseOf<A>> =>
        connection.open.request(api, body, { timeoutMs: 3 * SESSION_MS });
      if (api === (ConsumerGroupHeartbeat as Api) && hasMishap()) {
        this.#connection = undefined;
        const close = (): void => connection.open.close();
        sim.sleep(this.#dice.scale(1, SESSION_MS)).then(send).then(close, close);
        return 'unknown';
      }
      const sentAtMs = sim.nowMs;
      const reply = await send();
      const errorCode = Number(Reflect.get(reply, 'errorCode'));
      if (FENCED.includes(errorCode)) return 'fenced';
      if (!RETRIED.includes(errorCode) && !hasMishap()) {
        if (!EXPECTED.includes(errorCode))
          throw new Violation('refused-member', `${this.name} got ${errorName(errorCode)} from ${api.name}`);
        // A deposed coordinator can answer for a while, and one that loads lets any classic heartbeat pass.
        const isSure =
          connection.brokerId === coordinatorId() &&
          (api !== (Heartbeat as Api) || sentAtMs < this.leaseUntilMs);
        if (errorCode === ErrorCode.NONE && isSure) this.leaseUntilMs = sentAtMs + SESSION_MS;
        return reply;
      }
    } catch (error) {
      if (!(error instanceof ConnectionError)) throw error;
    }
    this.#connection?.open.close();
    this.#connection = undefined;
    return 'unknown';
  }
}
