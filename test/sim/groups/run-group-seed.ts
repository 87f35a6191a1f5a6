import { Admin, type ClientOptions, Producer, usingEnvironment } from '@highwater/client';
import { OFFSETS_TOPIC } from '@highwater/metadata';
import { type Api, OffsetCommit, OffsetFetch, type RequestInit } from '@highwater/protocol';
import { ClientConnection, ConnectionError, formatAddress } from '@highwater/transport';
import { injectFaults, supervise } from '../random/nemesis.ts';
import { makePlan, startPlanned } from '../random/plan.ts';
import { awaitRecovery } from '../random/recovery.ts';
import { MAIN_TOPIC, Run } from '../random/run.ts';
import { simulate, type Simulation, type SimulationOptions } from '../simulation.ts';
import { show } from '../world/describe-message.ts';
import { Violation } from '../world/world.ts';
import { GROUP_ID } from './member-host.ts';
import { Members } from './members.ts';
import { awaitCoordinator, GROUP_SETTINGS } from './offsets-topic.ts';
import { Referee } from './referee.ts';

const CALM_MS = 1_000;
/** Covers a stuck application, a dead member's session and the rebalances after them. */
const SETTLE_MS = 40_000;
/** Longer than any session, so that a group which only passes through stability is not taken for stable. */
const STEADY_MS = 4_500;

/** One random run of a consumer group, under the faults of `runSeed` and those of its members. */
export async function runGroupSeed(
  seed: number,
  options: SimulationOptions = {},
): Promise<{ hash: number; counts: Record<string, number> }> {
  let counts: Record<string, number> = {};
  const script = async (sim: Simulation): Promise<void> => {
    counts = await runOn(sim);
  };
  return { hash: (await simulate(seed, script, options)).world.hash, counts };
}

async function runOn(sim: Simulation): Promise<Record<string, number>> {
  const run = await setUp(sim);
  const referee = new Referee(
    sim.world,
    (host) => host === `b${run.cluster.partition(OFFSETS_TOPIC).leader}`,
  );
  const members = new Members(run, referee);
  const producer = new Producer({ ...clientOptions(run), bufferBytes: 2 ** 20, autoCreateTopics: false });
  supervise(run);
  const working = Promise.all([members.live(), produce(run, producer), audit(run, referee)]).catch(
    sim.world.fail,
  );
  await sim.sleep(CALM_MS);
  const faults = injectFaults(run).catch(sim.world.fail);
  await sim.sleep(run.plan.durationMs);

  sim.logs.add('nemesis', 'fault', 'healing');
  run.beginHealing();
  await faults;
  await awaitRecovery(run);
  await working;
  await awaitStability(run, referee, members);
  // A member that commits by hand does so only after a record, so each partition gets one more.
  await producer.sendAll(
    MAIN_TOPIC,
    partitionsOf(run).map((partition) => ({ partition, value: 'last' })),
  );
  const recordCount = await awaitCommits(run, referee);
  return {
    ...run.counts,
    'records read and committed': recordCount,
    'records read again': referee.counts.repeats,
    'commits acknowledged': referee.ackedRequests.length,
    'committed offsets checked': referee.counts.fetches,
    'seen: stale commits refused': referee.counts.refusals,
    'seen: generations': referee.counts.generations,
    'simulated events': sim.world.eventCount,
  };
}

async function setUp(sim: Simulation): Promise<Run> {
  const plan = { ...makePlan(sim.dice), partitionCount: sim.dice.int(2, 5) };
  const { replicationFactor } = plan;
  const settings = {
    ...plan.settings,
    ...GROUP_SETTINGS,
    'offsets.topic.replication.factor': String(replicationFactor),
  };
  const cluster = await startPlanned(sim, { ...plan, settings });
  await awaitCoordinator(sim, cluster);
  const place = (): number[] =>
    sim.dice.shuffled(cluster.brokers.map(({ id }) => id)).slice(0, replicationFactor);
  // Faults favour the leader of the first partition. With the same replicas, that is mostly the coordinator.
  const replicas = [
    cluster.partition(OFFSETS_TOPIC).replicas,
    ...Array.from({ length: plan.partitionCount - 1 }, place),
  ];
  await cluster.createTopic(MAIN_TOPIC, { replicas });
  return new Run(sim, cluster, plan);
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
  return Array.from({ length: plan.partitionCount }, (_, partition) => partition);
}

async function produce(run: Run, producer: Producer): Promise<void> {
  const dice = run.sim.dice.fork();
  const sends: Promise<unknown>[] = [];
  while (await run.wait(dice.scale(20, 600))) {
    const record = { partition: dice.pick(partitionsOf(run)), value: 'v' };
    sends.push(
      producer.sendAll(
        MAIN_TOPIC,
        Array.from({ length: dice.int(1, 4) }, () => record),
      ),
    );
  }
  await Promise.all(sends);
}

/** Asks any broker, coordinator or not, for the offsets; and tries it with commits of generations that are over. */
async function audit(run: Run, referee: Referee): Promise<void> {
  const { sim, cluster } = run;
  const dice = sim.dice.fork();
  const network = referee.tap.wrap(sim.client.environment.network);
  const ask = async <A extends Api>(api: A, body: RequestInit<A>): Promise<void> => {
    const { address } = dice.pick([...cluster.brokers, cluster.leader(OFFSETS_TOPIC) ?? cluster.broker(1)]);
    const options = {
      ...sim.client.environment,
      network,
      address,
      clientId: 'audit',
      connectTimeoutMs: 1_000,
    };
    let connection: ClientConnection | undefined;
    try {
      connection = await ClientConnection.open(options);
      await connection.request(api, body, { timeoutMs: 2_000 });
    } catch (error) {
      if (!(error instanceof ConnectionError)) sim.world.fail(error);
    }
    connection?.close();
  };
  const topics = [{ name: MAIN_TOPIC, partitionIndexes: partitionsOf(run) }];
  const asked: Promise<void>[] = [];
  while (await run.wait(dice.scale(20, 400))) {
    const stale = referee.ackedRequests.findLast(
      (one) => one.generationIdOrMemberEpoch < referee.generationId,
    );
    asked.push(
      stale && dice.chance(0.3)
        ? ask(OffsetCommit, stale)
        : ask(OffsetFetch, { groups: [{ groupId: GROUP_ID, topics }] }),
    );
  }
  await Promise.all(asked);
}

async function awaitStability(run: Run, referee: Referee, { hosts }: Members): Promise<void> {
  const admin = new Admin(clientOptions(run));
  await settle(run, async () => {
    const { generationId } = referee;
    await run.sim.sleep(STEADY_MS);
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
  const ends = (await admin.listOffsets(MAIN_TOPIC, 'latest')).map(({ offset }) => offset);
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
