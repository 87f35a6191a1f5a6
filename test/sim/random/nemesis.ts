import { OFFSETS_TOPIC, TRANSACTIONS_TOPIC } from '@highwater/metadata';
import type { SimNode } from '../cluster/node.ts';
import { Violation } from '../world/world.ts';
import { FAULTS } from './faults.ts';
import { Limits } from './limits.ts';
import { MAIN_TOPIC, ORDERS_TOPIC, type Run } from './run.ts';
import type { Scene } from './scene.ts';

const SUPERVISOR_INTERVAL_MS = 500;
const ATTEMPTS_PER_FAULT = 3;
/** These refuse a write whatever the reserve, lose a reserve that was not yet synced, or give a node a folder without one. */
const RESERVE_FAULTS = [
  'disk error',
  'power cut',
  'blackout',
  'last replica standing',
  'wiped broker',
  'wiped controller',
  'swapped folder',
  'unmounted volumes',
];

/** Injects faults until healing begins, and resolves once all of them have been put right. */
export async function injectFaults(run: Run): Promise<void> {
  const { sim, cluster, plan } = run;
  const dice = sim.dice.fork();
  const limits = new Limits(run);
  // Each run has a few kinds only, since faults of every kind at once mostly hide each other.
  const planned = [
    ...(plan.diskCapacityBytes === undefined ? [] : ['full disk']),
    ...(plan.unmountsVolumes ? ['unmounted volumes'] : []),
  ];
  const kindCount = dice.int(3, 12);
  const kinds = dice
    .shuffled(Object.entries(FAULTS))
    .filter(([name], index) => index < kindCount || planned.includes(name));
  const favouredTopics = plan.hasTransactions
    ? [TRANSACTIONS_TOPIC, ORDERS_TOPIC, OFFSETS_TOPIC]
    : [MAIN_TOPIC, ...(plan.groupPartitionCount > 0 ? [OFFSETS_TOPIC] : [])];
  const backups: Scene['backups'][number][] = [];
  const underWay: Promise<unknown>[] = [];
  const pickFree = <Node extends SimNode>(nodes: readonly (Node | undefined)[]): Node | undefined =>
    dice.shuffled(nodes).find((node) => node !== undefined && node.isRunning && limits.isFree(node));

  sim.network.lossRate = plan.lossRate;
  sim.network.lateRate = plan.lateRate;
  while (true) {
    backups.push({ snapshot: cluster.store.snapshot(), version: (await cluster.store.position()).version });
    const { position } = cluster.invariants;
    // Races are thickest just after a change of the metadata.
    const goesOn = dice.chance(0.3)
      ? (await run.waitFor(() => cluster.invariants.position !== position, plan.maxFaultGapMs)) &&
        (await run.wait(dice.scale(0.05, 30)))
      : await run.wait(dice.random() * plan.maxFaultGapMs);
    if (!goesOn) break;
    for (let attempt = 0; attempt < ATTEMPTS_PER_FAULT; attempt++) {
      const [name, fault] = dice.pick(kinds);
      const leaders = favouredTopics.flatMap((topic) => [cluster.leader(topic), cluster.leader(topic)]);
      const broker = pickFree([...cluster.brokers, ...leaders]);
      const controller = pickFree([...cluster.controllers, cluster.activeController]);
      const durationMs = dice.chance(0.3)
        ? dice.scale(1, 500)
        : dice.int(500, 2 * plan.sessionTimeoutMs + 500);
      const injected = fault({ run, dice: dice.fork(), limits, backups, broker, controller, durationMs });
      if (injected === undefined) continue;
      run.count(`fault: ${name}`);
      underWay.push(injected.catch(sim.world.fail));
      break;
    }
  }
  sim.network.lossRate = sim.network.lateRate = 0;
  await Promise.all(underWay);
}

/** A node may stop itself only if its disk fails it outside a partition. After a full disk it is started again. */
export function supervise({ sim, cluster, counts }: Run): void {
  // A disk that merely fills up ends no node, unless the node has lost its reserve.
  const mayRunOut = (): boolean => RESERVE_FAULTS.some((name) => `fault: ${name}` in counts);
  const check = (): void => {
    for (const node of [...cluster.brokers, ...cluster.controllers]) {
      const { failure } = node;
      if (failure === undefined) continue;
      const isFull = /\bENOSPC\b|disk is full/.test(failure.message);
      const isBroken =
        /\bEIO\b/.test(failure.message) && !failure.message.startsWith('EIO: /data/partitions');
      if (isFull ? !mayRunOut() : !isBroken)
        throw new Violation('stopped-itself', `${node.name}: ${failure.message}`, { cause: failure });
      if (!node.isRunning && isFull) node.start();
    }
    sim.world.after(SUPERVISOR_INTERVAL_MS, check);
  };
  check();
}
