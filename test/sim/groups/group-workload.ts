import { Admin, type ClientOptions, Producer, usingEnvironment } from '@highwater/client';
import { OFFSETS_TOPIC } from '@highwater/metadata';
import {
  type Api,
  CommitWorkerOffsets,
  DeleteGroups,
  OffsetCommit,
  OffsetDelete,
  OffsetFetch,
  randomUuid,
  type RequestInit,
} from '@highwater/protocol';
import { ClientConnection, ConnectionError, formatAddress, type Network } from '@highwater/transport';
import { GROUP_TOPIC, type Run } from '../random/run.ts';
import { show } from '../world/describe-message.ts';
import type { Dice } from '../world/dice.ts';
import { Violation } from '../world/world.ts';
import { GROUP_ID } from './member-host.ts';
import { Members } from './members.ts';
import { MixedGroup, setUpMixedGroup } from './mixed-group.ts';
import { awaitCoordinator } from './offsets-topic.ts';
import { Referee } from './referee.ts';

/** Covers a stuck application, a dead member's session and the rebalances after them. */
const SETTLE_MS = 40_000;
/** By this much longer than a session, so that a group which only passes through stability is not taken for stable. */
const STEADY_MARGIN_MS = 500;
/** The last version in which a client chooses how long its offsets are kept. */
const OWN_RETENTION_VERSION = 4;

/** Creates the offsets topic and the topic that the group reads. */
export async function setUpGroups({ sim, cluster, plan }: Run, pickReplicas: () => number[]): Promise<void> {
  await setUpMixedGroup(sim, await awaitCoordinator(sim, cluster));
  await cluster.createTopic(GROUP_TOPIC, {
    replicas: Array.from({ length: plan.groupPartitionCount }, pickReplicas),
  });
}

/** A consumer group at work, under the faults of the run and those of its own members. */
export class GroupWorkload {
  readonly #run: Run;
  readonly #referee: Referee;
  readonly #members: Members;
  readonly #mixed: MixedGroup;
  readonly #producer: Producer;

  constructor(run: Run) {
    const isCoordinator = (host: string): boolean =>
      host === `b${run.cluster.partition(OFFSETS_TOPIC).leader}`;
    this.#run = run;
    this.#referee = new Referee(run.sim.world, isCoordinator);
    this.#members = new Members(run, this.#referee);
    this.#mixed = new MixedGroup(run);
    this.#producer = new Producer({ ...clientOptions(run), bufferBytes: 2 ** 20, autoCreateTopics: false });
  }

  /** Resolves once healing has begun, every member runs again and every request has ended. */
  async work(): Promise<void> {
    const run = this.#run;
    await Promise.all([
      this.#members.live(),
      this.#mixed.live(),
      produce(run, this.#producer),
      audit(run, this.#referee),
      churn(run),
    ]);
  }

  /** Waits for the group to be stable and to commit every record, and returns its counts. Call it once all is healed. */
  async finish(): Promise<Record<string, number>> {
    const [run, referee] = [this.#run, this.#referee];
    await Promise.all([
      awaitStability(run, referee, this.#members),
      this.#mixed.finish((findProblem) => settle(run, findProblem)),
    ]);
    // A member that commits by hand does so only after a record, so each partition gets one more.
    const records = partitionsOf(run).map((partition) => ({ partition, value: 'last' }));
    await this.#producer.sendAll(GROUP_TOPIC, records);
    const recordCount = await awaitCommits(run, referee);
    if (referee.ackedRequests.length === 0) throw new Violation('no-progress', 'no commit was acknowledged');
    return {
      'groups: runs': 1,
      'groups: records read and committed': recordCount,
      'groups: records read again': referee.counts.repeats,
      'groups: commits acknowledged': referee.ackedRequests.length,
      'groups: committed offsets checked': referee.counts.fetches,
      'groups: stale commits refused': referee.counts.refusals,
      'groups: generations': referee.counts.generations,
    };
  }
}

function clientOptions({ sim, cluster }: Run): ClientOptions {
  const bootstrap = cluster.brokers.map(({ address }) => formatAddress(address));
  return {
    ...usingEnvironment(sim.client.environment),
    bootstrap,
    connectTimeoutMs: 1_000,
    requestTimeoutMs: 5_000,
  };
}

function partitionsOf({ plan }: Run): number[] {
  return Array.from({ length: plan.groupPartitionCount }, (_, partition) => partition);
}

async function produce(run: Run, producer: Producer): Promise<void> {
  const dice = run.sim.dice.fork();
  const sends: Promise<unknown>[] = [];
  while (await run.wait(dice.scale(20, 600))) {
    const record = { partition: dice.pick(partitionsOf(run)), value: 'v' };
    sends.push(
      producer.sendAll(
        GROUP_TOPIC,
        Array.from({ length: dice.int(1, 4) }, () => record),
      ),
    );
  }
  await Promise.all(sends);
}

/** Sends one request to any broker, and a little more often to the coordinator. */
async function ask<A extends Api>(
  { sim, cluster }: Run,
  { dice, network, version }: { readonly dice: Dice; readonly network: Network; readonly version?: number },
  api: A,
  body: RequestInit<A>,
): Promise<void> {
  const { address } = dice.pick([...cluster.brokers, cluster.leader(OFFSETS_TOPIC) ?? cluster.broker(1)]);
  const options = { ...sim.client.environment, network, address, clientId: 'audit', connectTimeoutMs: 1_000 };
  let connection: ClientConnection | undefined;
  try {
    connection = await ClientConnection.open(options);
    await connection.request(api, body, { timeoutMs: 2_000, version });
  } catch (error) {
    if (!(error instanceof ConnectionError)) sim.world.fail(error);
  }
  connection?.close();
}

/** Has a second group write the records that members never cause. The comparison with the log alone judges it. */
async function churn(run: Run): Promise<void> {
  const dice = run.sim.dice.fork();
  const route = { dice, network: run.sim.client.environment.network };
  const [groupId, topic] = ['churn', GROUP_TOPIC];
  const { topicId } = run.cluster.partition(topic);
  const commitAsWorker = (partition: number): Promise<void> => {
    const offset = { topic, topicId, partition, offset: dice.int(0, 99), leaderEpoch: -1, metadata: 'é' };
    const hold = { holder: dice.pick(['', 'web']), holdMs: dice.pick([0, 500]) };
    const commits = [{ ...offset, expectedRevisions: [] }];
    const body = { groupId, ...hold, revision: randomUuid(dice.random), commits, topics: null };
    return ask(run, route, CommitWorkerOffsets, body);
  };
  const commitBriefly = (partitionIndex: number): Promise<void> => {
    const partitions = [{ partitionIndex, committedOffset: dice.int(0, 99), committedMetadata: null }];
    const body = { groupId, memberId: '', retentionTimeMs: 100, topics: [{ name: topic, partitions }] };
    return ask(run, { ...route, version: OWN_RETENTION_VERSION }, OffsetCommit, body);
  };
  const deleteOffset = (partitionIndex: number): Promise<void> =>
    ask(run, route, OffsetDelete, { groupId, topics: [{ name: topic, partitions: [{ partitionIndex }] }] });
  const deleteGroup = (): Promise<void> => ask(run, route, DeleteGroups, { groupsNames: [groupId] });
  const requests = [commitAsWorker, commitAsWorker, commitBriefly, deleteOffset, deleteGroup];
  const asked: Promise<void>[] = [];
  while (await run.wait(dice.scale(20, 800))) asked.push(dice.pick(requests)(dice.int(0, 1)));
  await Promise.all(asked);
}

/** Asks for the group's offsets, and sends commits again whose generations are over. */
async function audit(run: Run, referee: Referee): Promise<void> {
  const dice = run.sim.dice.fork();
  const route = { dice, network: referee.tap.wrap(run.sim.client.environment.network) };
  const topics = [{ name: GROUP_TOPIC, partitionIndexes: partitionsOf(run) }];
  const asked: Promise<void>[] = [];
  while (await run.wait(dice.scale(20, 400))) {
    const stale = referee.ackedRequests.findLast(
      (one) => one.generationIdOrMemberEpoch < referee.generationId,
    );
    asked.push(
      stale && dice.chance(0.3)
        ? ask(run, route, OffsetCommit, stale)
        : ask(run, route, OffsetFetch, { groups: [{ groupId: GROUP_ID, topics }] }),
    );
  }
  await Promise.all(asked);
}

async function awaitStability(
  run: Run,
  referee: Referee,
  { hosts, sessionTimeoutMs }: Members,
): Promise<void> {
  const admin = new Admin(clientOptions(run));
  await settle(run, async () => {
    const { generationId } = referee;
    await run.sim.sleep(sessionTimeoutMs + STEADY_MARGIN_MS);
    if (referee.generationId !== generationId) return 'the group still rebalances';
    const { state, members } = await admin.describeGroup(GROUP_ID);
    if (state !== 'Stable' || members.length !== hosts.length)
      return `the group is ${state}: ${show(members)}`;
    const shares = hosts.map(
      ({ consumer }) => consumer?.assignment().map(({ partition }) => partition) ?? [],
    );
    const sizes = shares.map(({ length }) => length);
    const isFair = Math.max(...sizes) - Math.min(...sizes) <= 1;
    return isFair && shares.flat().sort().join() === partitionsOf(run).join()
      ? undefined
      : `members read ${show(shares)}`;
  });
}

/** Returns how many records there are. */
async function awaitCommits(run: Run, referee: Referee): Promise<number> {
  const admin = new Admin(clientOptions(run));
  const ends = (await admin.listOffsets(GROUP_TOPIC, 'latest')).map(({ offset }) => offset);
  await settle(run, async () => {
    await run.sim.sleep(500);
    const finished = partitionsOf(run).map((partition) => referee.finishedUpTo(partition));
    const committed = (await admin.listGroupOffsets(GROUP_ID)).map(({ offset }) => offset);
    const isDone = finished.join() === ends.join() && committed.join() === ends.join();
    return isDone
      ? undefined
      : `partitions end at ${ends.join()}, are read to ${finished.join()} and committed to ${committed.join()}`;
  });
  return ends.reduce((sum, end) => sum + end);
}

async function settle({ sim }: Run, findProblem: () => Promise<string | undefined>): Promise<void> {
  const deadlineMs = sim.nowMs + SETTLE_MS;
  for (let problem = await findProblem(); problem !== undefined; problem = await findProblem()) {
    if (sim.nowMs > deadlineMs) throw new Violation('no-progress', `long after healing, ${problem}`);
  }
}
