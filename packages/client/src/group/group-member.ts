import { Notifier } from '@highwater/runtime/core';
import { Alarm } from '../cluster/alarm.ts';
import { backoffMs, DENIAL_PAUSE_MS } from '../cluster/backoff.ts';
import { checkTopicName, type Cluster } from '../cluster/cluster.ts';
import { Scope } from '../cluster/scope.ts';
import type { AssignedPartition } from '../consumer/assigned-partition.ts';
import type { Prefetcher } from '../consumer/prefetcher.ts';
import type { GroupOffset } from '../consumer/types.ts';
import { isDenial, KafkaError, messageOf, rethrow } from '../errors.ts';
import { checkArray } from '../options.ts';
import { partitionKey } from '../partitions.ts';
import type { TopicPartition } from '../types.ts';
import type { CommitQueueParts } from './commit-queue.ts';
import { Commits } from './commits.ts';
import { Coordinator } from './coordinator.ts';
import { GroupProtocol } from './group-protocol.ts';
import { Membership, type Step } from './membership.ts';
import type { CallbackName, GroupSettings } from './settings.ts';
import { Starter } from './starter.ts';
import { watchTopics } from './topic-watch.ts';
import { Turns } from './turns.ts';

/** Buffered records need no I/O, so a busy loop over them would keep heartbeats from running for longer. */
const MAX_UNBROKEN_MS = 50;
const TOPIC_GONE = ['TOPIC_RECREATED', 'UNKNOWN_TOPIC_OR_PARTITION'];

/**
 * Carries out what `Membership` decides. One task joins, and changes the consumer's partitions while the
 * application holds no records. Two others send heartbeats and automatic commits, whatever it is doing.
 */
export class GroupMember {
  readonly turns: Turns;
  readonly #settings: GroupSettings;
  readonly #parts: CommitQueueParts;
  readonly #membership: Membership;
  readonly #protocol: GroupProtocol;
  readonly #commits: Commits;
  readonly #active: Map<string, AssignedPartition>;
  readonly #prefetcher: Prefetcher;
  readonly #changed: Notifier;
  readonly #breather: Alarm;
  /** Partitions of a topic that was deleted. They are started afresh if it comes back. */
  readonly #gone = new Set<AssignedPartition>();
  #running: Promise<void> | undefined;
  #starter: Starter | undefined;
  #topicWatch: Scope | undefined;
  #joinFailures = 0;
  #isJoining = false;
  /** The application has heard of a denial, and the member has not yet looked whether it still holds. */
  #wasDenied = false;
  /** Waits for the current step. Leaving in mid-join would abandon a member id that the group then waits for. */
  #topicDenial: KafkaError | undefined;
  /** Holds back delivery while the partitions are changing, or are about to. */
  #isChanging = false;
  #isClosing = false;
  #callbackSinceMs: number | undefined;
  #callbackError: KafkaError | undefined;
  /** The application is yet to hear that no broker has ever been reached. */
  #isUnreached = false;
  #breathedAtMs = -Infinity;

  /** It keeps `active` and `prefetcher` up to date, and calls `wake` whenever `mayDeliver` may have changed. */
  constructor(
    cluster: Cluster,
    settings: GroupSettings,
    active: Map<string, AssignedPartition>,
    prefetcher: Prefetcher,
    wake: () => void,
  ) {
    const { clock } = cluster.settings;
    const scope = new Scope(cluster.settings);
    const membership = (this.#membership = new Membership(settings));
    const coordinator = new Coordinator(cluster, scope, settings.groupId);
    const onChange = (): void => {
      this.#changed.notify();
      wake();
    };
    this.#settings = settings;
    this.#active = active;
    this.#prefetcher = prefetcher;
    this.#changed = new Notifier(clock);
    this.#parts = { cluster, scope, coordinator, membership, active, onChange };
    this.#protocol = new GroupProtocol(this.#parts, settings);
    this.turns = new Turns(clock, () => {
      if (membership.comeBack() || this.#isChanging) this.#changed.notify();
    });
    this.#commits = new Commits(this.#parts, this.turns);
    this.#breather = new Alarm(clock, () => {
      this.#breathedAtMs = clock.monotonicMs();
      wake();
    });
    scope.onClose(cluster.onUpdate((denials) => denials && this.#checkSubscription(denials)));
  }

  subscribe(topics: readonly string[]): void {
    checkArray('topics', topics);
    if (topics.length === 0) throw new RangeError('subscribe needs at least one topic');
    for (const topic of topics) checkTopicName(topic);
    // This finds the other brokers and connects to one while the coordinator is being looked for.
    for (const topic of topics) this.#parts.cluster.refresh(topic);
    this.#membership.subscribe(topics);
    this.#topicDenial = undefined;
    this.#membership.comeBack();
    this.turns.resetAbsence();
    this.#changed.notify();
    if (this.#running !== undefined) return;
    // No step runs inside this call, so neither does a callback.
    this.#running = Promise.resolve()
      .then(() => this.#run())
      .catch(rethrow);
    this.#keepAlive().catch(rethrow);
    this.#keepCommitting().catch(rethrow);
    this.#awaitFirstContact().catch(rethrow);
  }

  /** Throws what the application must hear of. */
  mayDeliver(): boolean {
    if (this.#isUnreached) this.#reportUnreached();
    if (this.#isChanging || (this.#membership.isLost && this.#active.size > 0)) return false;
    if (this.#membership.failure !== undefined) this.#report(this.#membership.failure);
    this.#commits.reportRefusal();
    if (this.#prefetcher.ready.size === 0) return false;
    const nowMs = this.#nowMs();
    if (!this.#membership.mayRead(nowMs)) return false;
    if (nowMs - this.#breathedAtMs < MAX_UNBROKEN_MS) return true;
    this.#breather.setSoon();
    return false;
  }

  /** Whether a partition's error is one that the group deals with, in place of the application. */
  takesOver(state: AssignedPartition, error: KafkaError): boolean {
    if (!TOPIC_GONE.includes(error.code)) return false;
    this.#gone.add(state);
    this.#prefetcher.remove(state);
    this.#parts.onChange();
    return true;
  }

  commit(offsets: readonly GroupOffset[] | undefined, timeoutMs: number): Promise<void> {
    // `onRevoked` also runs when the consumer is closed because work on the records in hand has failed.
    return this.#commits.commit(offsets ?? (this.#isClosing ? 'finished' : 'delivered'), timeoutMs);
  }

  async close(timeoutMs: number): Promise<void> {
    const { scope } = this.#parts;
    this.#isClosing = true;
    this.#callbackError = undefined;
    this.#changed.notify();
    await Promise.race([this.#depart(), scope.sleep(timeoutMs)]);
    scope.close();
    this.#stopStarting();
    this.#topicWatch?.close();
    this.#breather.cancel();
    this.#throwCallbackError();
  }

  async #depart(): Promise<void> {
    // A join may wait long for other members, and leaving is what ends it.
    await (this.#isJoining ? Promise.resolve() : this.#running);
    await this.#giveUp([...this.#active.values()], this.#membership.isLost ? 'lose' : 'revoke');
    await this.#leave('the consumer was closed');
  }

  async #run(): Promise<void> {
    while (!this.#isClosing) {
      if (this.#topicDenial !== undefined) this.#fail(this.#topicDenial);
      this.#topicDenial = undefined;
      const step = this.#nextStep();
      if (step.kind !== 'start') this.#stopStarting();
      else if (this.#start(step.partitions) === 'failed') continue;
      const isChange = step.kind === 'lose' || step.kind === 'revoke' || this.#starter?.hasReady === true;
      if (this.#isChanging && !isChange) this.#parts.onChange();
      this.#isChanging = isChange;
      if (step.kind === 'join') await (this.#wasDenied ? this.#awaitAccess() : this.#join());
      else if (!isChange || this.turns.isHolding) await this.#changed.next(Infinity);
      else if (step.kind === 'lose' || step.kind === 'revoke') await this.#giveUp(step.partitions, step.kind);
      else await this.#takeOn(this.#starter?.takeReady() ?? []);
    }
  }

  #nextStep(): Step<AssignedPartition> {
    if (this.#gone.size > 0) return { kind: 'lose', partitions: [...this.#gone] };
    return this.#membership.next(this.#active);
  }

  /** A denial is reported once for each try, since access may be granted. Other failures stay. */
  #report(failure: KafkaError): never {
    if (isDenial(failure)) {
      this.#wasDenied = true;
      this.#membership.tryAgain();
      this.#changed.notify();
    }
    throw failure;
  }

  /** Joining has no deadline, so without this a wrong address would look like a quiet topic. */
  async #awaitFirstContact(): Promise<void> {
    const { cluster, scope, onChange } = this.#parts;
    const { contact, connectTimeoutMs } = cluster.settings;
    while (!contact.hasReachedBroker && !scope.isClosed) {
      await scope.sleep(connectTimeoutMs);
      this.#isUnreached = true;
      onChange();
    }
  }

  /** The member goes on trying, so a program that expects its brokers to start late may poll again. */
  #reportUnreached(): void {
    const { contact } = this.#parts.cluster.settings;
    this.#isUnreached = false;
    if (!contact.hasReachedBroker) throw contact.unreachedError();
  }

  /** A group would treat a topic that its leader may not see as missing, and the member would wait in silence. */
  #checkSubscription(denials: ReadonlyMap<string, KafkaError>): void {
    const errors = this.#membership.topics.map((topic) => denials.get(topic));
    this.#topicDenial ??= errors.find((error) => error?.code === 'TOPIC_AUTHORIZATION_FAILED');
    this.#changed.notify();
  }

  /** Looks the topics up for `#checkSubscription`, so that a member that is still denied causes no rebalance. */
  async #awaitAccess(): Promise<void> {
    const { cluster, scope } = this.#parts;
    this.#topicWatch?.close();
    this.#wasDenied = false;
    this.#isJoining = true;
    await scope.sleep(DENIAL_PAUSE_MS);
    const topics = this.#isClosing ? [] : this.#membership.topics;
    await Promise.allSettled(topics.map((topic) => cluster.topic(topic, { maxAgeMs: 0 })));
    this.#isJoining = false;
  }

  async #join(): Promise<void> {
    const { cluster, scope, onChange } = this.#parts;
    this.#topicWatch?.close();
    this.#isJoining = true;
    const outcome = await this.#protocol.join();
    onChange();
    this.#joinFailures = outcome.status === 'failed' ? this.#joinFailures + 1 : 0;
    if (this.#joinFailures > 0) await scope.sleep(backoffMs(this.#joinFailures, cluster.settings.random));
    this.#isJoining = false;
    if (outcome.status !== 'member' || outcome.shared === undefined || this.#isClosing) return;
    this.#topicWatch = watchTopics(cluster, outcome.shared.topics, outcome.shared.counts, () => {
      this.#membership.requestRebalance();
      onChange();
    });
  }

  #start(partitions: readonly TopicPartition[]): 'failed' | 'under way' {
    this.#starter ??= new Starter(this.#parts, this.#settings.onNoOffset, partitions);
    if (this.#starter.failure === undefined) return 'under way';
    this.#fail(this.#starter.failure);
    return 'failed';
  }

  #stopStarting(): void {
    this.#starter?.stop();
    this.#starter = undefined;
  }

  async #takeOn(partitions: readonly AssignedPartition[]): Promise<void> {
    for (const state of partitions) {
      this.#active.set(partitionKey(state), state);
      this.#prefetcher.add(state);
    }
    await this.#call('onAssigned', partitions);
  }

  /** The callback comes before the commit, so that it can finish work that it had put off, or throw. */
  async #giveUp(partitions: readonly AssignedPartition[], how: 'lose' | 'revoke'): Promise<void> {
    await this.#call(how === 'lose' ? 'onLost' : 'onRevoked', partitions);
    const isAutomatic = this.#settings.autoCommitIntervalMs !== undefined;
    if (how === 'revoke') await this.#commits.commitAutomatically(isAutomatic ? partitions : []);
    for (const state of partitions) {
      this.#active.delete(partitionKey(state));
      this.#prefetcher.remove(state);
      this.#gone.delete(state);
    }
  }

  /** After a callback has thrown, positions cannot be trusted, so nothing more is read or committed. */
  async #call(name: CallbackName, states: readonly AssignedPartition[]): Promise<void> {
    if (states.length === 0 || this.#parts.scope.isClosed) return;
    this.#callbackSinceMs = this.#nowMs();
    try {
      await this.#settings[name]?.(states.map(({ topic, partition }) => ({ topic, partition })));
    } catch (cause) {
      this.#callbackError = new KafkaError('CALLBACK_FAILED', `${name} threw: ${messageOf(cause)}`, {
        cause,
      });
      this.#fail(this.#callbackError);
    }
    this.#callbackSinceMs = undefined;
    // If it was the callback that took too long, no further poll may come to end the absence.
    if (this.turns.absentMs === 0) this.#membership.comeBack();
  }

  #throwCallbackError(): void {
    if (this.#callbackError !== undefined) throw this.#callbackError;
  }

  #fail(error: KafkaError): void {
    this.#membership.fail(error);
    // A member that may not even leave keeps its id, or the group would wait for the old one when it comes back.
    const mayLeave = !isDenial(error) || error.code === 'TOPIC_AUTHORIZATION_FAILED';
    if (mayLeave && !this.#isClosing) this.#leave('the consumer has failed').catch(rethrow);
    this.#parts.onChange();
  }

  /** It tries for a session at most, after which the coordinator has drawn its own conclusion. Never rejects. */
  async #leave(reason: string): Promise<void> {
    const memberId = this.#membership.leave();
    if (memberId === undefined) return;
    const leave = (): Promise<void> => this.#protocol.leave(memberId, reason);
    await Promise.allSettled([this.#parts.scope.retry('Leaving', this.#settings.sessionTimeoutMs, leave)]);
  }

  async #keepAlive(): Promise<void> {
    const { cluster, scope, onChange } = this.#parts;
    const { heartbeatIntervalMs, maxPollIntervalMs } = this.#settings;
    for (let failures = 0; ;) {
      const backoff = failures > 0 ? backoffMs(failures, cluster.settings.random) : Infinity;
      await scope.sleep(Math.min(backoff, heartbeatIntervalMs));
      if (scope.isClosed) return;
      const inCallbackMs = this.#nowMs() - (this.#callbackSinceMs ?? Infinity);
      if (Math.max(this.turns.absentMs, inCallbackMs) > maxPollIntervalMs) {
        this.#leave('the application has not polled within maxPollIntervalMs').catch(rethrow);
      }
      const { generation } = this.#membership;
      failures = generation === undefined || (await this.#protocol.heartbeat(generation)) ? 0 : failures + 1;
      onChange();
    }
  }

  async #keepCommitting(): Promise<void> {
    const { autoCommitIntervalMs } = this.#settings;
    while (autoCommitIntervalMs !== undefined) {
      await this.#parts.scope.sleep(autoCommitIntervalMs);
      if (this.#isClosing) return;
      // What `onAssigned` or `onRevoked` is in the middle of is not known to be finished.
      if (this.#callbackSinceMs === undefined) await this.#commits.commitAutomatically(this.#active.values());
    }
  }

  #nowMs(): number {
    return this.#parts.cluster.settings.clock.monotonicMs();
  }
}
