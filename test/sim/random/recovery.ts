/** What the cluster owes once every fault has been put right. */
import type { Log } from '@highwater/log-engine';
import { NO_LEADER, partitionKey, type PartitionState } from '@highwater/metadata';
import { AcceptLoss } from '@highwater/protocol';
import { show } from '../world/describe-message.ts';
import { Violation } from '../world/world.ts';
import type { Run } from './run.ts';
import { tableOf } from './table.ts';

/** Covers a timed-out fetch, the reopening of a full disk and a pass of the scrubber, one after another. */
const RECOVERY_MS = 45_000;
const CHECK_INTERVAL_MS = 250;

/** Resolves once every broker serves, every ISR is full, no reassignment is left and all replicas are identical. */
export async function awaitRecovery(run: Run): Promise<void> {
  const deadlineMs = run.sim.nowMs + RECOVERY_MS;
  while (true) {
    const problem = await findProblem(run);
    if (problem === undefined) return;
    if (run.sim.nowMs > deadlineMs)
      throw new Violation('no-progress', `${RECOVERY_MS} ms after healing, ${problem}`);
    await giveUpLostFolders(run);
    await run.sim.sleep(CHECK_INTERVAL_MS);
  }
}

/**
 * Every folder that will come back is back by now. Where one was wiped and the other logs cannot vouch for
 * themselves, the cluster waits for an operator, who lets it go on. The history must still show no loss.
 */
async function giveUpLostFolders({ sim, cluster }: Run): Promise<void> {
  const [via] = cluster.brokers;
  const isWaiting = ({ leader, elr, lastKnownElr, uncertainLogs, absentLogs }: PartitionState): boolean =>
    leader === NO_LEADER &&
    elr.length === 0 &&
    absentLogs.length > 0 &&
    lastKnownElr.length > 0 &&
    lastKnownElr.every((id) => uncertainLogs.includes(id));
  const waiting = [...cluster.metadata.partitions()].filter(isWaiting).map(partitionKey);
  if (via === undefined || waiting.length === 0 || !cluster.brokers.every(({ isReady }) => isReady)) return;
  const { losses } = await sim.client.request(via, AcceptLoss, { accepted: [], timeoutMs: 5_000 });
  const accepted = losses.filter((loss) => waiting.includes(partitionKey(loss)));
  await sim.client.request(via, AcceptLoss, { accepted, timeoutMs: 5_000 });
}

async function findProblem(run: Run): Promise<string | undefined> {
  const { brokers, metadata, activeController } = run.cluster;
  if (activeController === undefined) return 'no controller is active';
  const absent = brokers.find(({ isReady }) => !isReady);
  if (absent !== undefined) return `${absent.name} does not serve`;
  const partitions = [...metadata.topicsById.values()].flatMap(({ name, partitions: states }) =>
    states.map((state) => ({ name, state })),
  );
  for (const { name, state } of partitions) {
    if (
      state.isr.length < state.replicas.length ||
      state.addingReplicas.length + state.removingReplicas.length > 0
    )
      return `${name}-${state.index} is ${show(state)}`;
  }
  for (const { name, state } of partitions) {
    const problem = await compareReplicas(run, name, state);
    if (problem !== undefined) return `${name}-${state.index} ${problem}`;
  }
  return undefined;
}

async function compareReplicas(
  { cluster }: Run,
  topic: string,
  state: PartitionState,
): Promise<string | undefined> {
  const logs = state.replicas.flatMap((id) => cluster.broker(id).log(topic, state.index) ?? []);
  if (logs.length < state.replicas.length) return 'has a replica without a log';
  const ends = logs.flatMap(({ highWatermark, logEndOffset }) => [highWatermark, logEndOffset]);
  if (new Set(ends).size > 1) return `has high watermarks and log ends ${ends.join(', ')}`;
  const startOffset = Math.max(...logs.map(({ logStartOffset }) => logStartOffset));
  const isCompacted =
    cluster.metadata.topicsByName.get(topic)?.settings.get('cleanup.policy') === 'compact' &&
    logs.some(({ segmentCount }) => segmentCount > 1);
  const contents = await Promise.all(logs.map((log) => contentsOf(log, startOffset, isCompacted)));
  const damagedAt = contents.findIndex((bytes) => bytes instanceof Error);
  if (damagedAt >= 0)
    return `cannot be read on broker ${show(state.replicas[damagedAt])}: ${show(contents[damagedAt])}`;
  return new Set(contents).size > 1 ? 'has replicas whose contents differ' : undefined;
}

/** A log may be damaged, or be cut or closed while it is read. Replicas compact at their own pace, so there only the outcome counts. */
async function contentsOf(log: Log, startOffset: number, isCompacted: boolean): Promise<string | Error> {
  try {
    if (isCompacted) return [...(await tableOf(log))].sort().join();
    let bytes = '';
    for await (const batch of log.readBatches(startOffset)) bytes += batch.toString('latin1');
    return bytes;
  } catch (error) {
    if (error instanceof Error) return error;
    throw error;
  }
}
