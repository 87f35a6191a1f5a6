/** Brokers that start on another data folder than the one that they stopped on. */
import type { BrokerNode } from '../cluster/services.ts';
import { type Fault, type Scene, takeDown } from './scene.ts';

export const emptiedFolder: Fault = (scene) => {
  const { broker, limits } = scene;
  if (broker === undefined || !limits.mayLoseRecords(broker) || !limits.mayLoseCopy) return undefined;
  return limits.losingRecords(broker, () =>
    limits.losingCopy(() => takeDown(scene, broker, () => broker.wipe())),
  );
};

/** One broker runs on an empty folder, which it may refill, and then returns to its old one, which is stale by then. */
export const swappedFolder: Fault = (scene) => {
  const { broker, limits } = scene;
  if (broker === undefined || !limits.mayLoseRecords(broker) || !limits.mayLoseCopy) return undefined;
  return limits.losingRecords(broker, () => limits.losingCopy(() => runOnEmptyFolders(scene, [broker])));
};

/** Every broker does so at once. Nothing may be committed meanwhile, so nothing may be lost. */
export const unmountedVolumes: Fault = (scene) => {
  const { limits, run } = scene;
  const { brokers } = run.cluster;
  if (!run.plan.unmountsVolumes || !limits.mayLoseCopy || !brokers.every((broker) => limits.isFree(broker)))
    return undefined;
  return limits.losingCopy(() => runOnEmptyFolders(scene, brokers));
};

async function runOnEmptyFolders(
  { run, dice, limits, durationMs }: Scene,
  brokers: readonly BrokerNode[],
): Promise<void> {
  const stopAll = async (): Promise<void> => {
    await Promise.all(brokers.map(async (broker) => (dice.chance(0.5) ? broker.stop() : broker.kill())));
  };
  const swapped = (async () => {
    await stopAll();
    const disks = brokers.map((broker) => broker.swapDisk());
    for (const broker of brokers) broker.start();
    await run.wait(durationMs);
    await stopAll();
    brokers.forEach((broker, index) => broker.swapDisk(disks[index]));
  })();
  const comeBack = async (broker: BrokerNode): Promise<void> => {
    await swapped;
    await run.wait(dice.scale(1, 1_500));
    broker.start();
  };
  await Promise.all(brokers.map((broker) => limits.occupy(broker, () => comeBack(broker))));
}
