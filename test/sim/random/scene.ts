import type { SimNode } from '../cluster/node.ts';
import type { BrokerNode } from '../cluster/services.ts';
import type { Dice } from '../world/dice.ts';
import type { HostName } from '../world/messages.ts';
import type { StoreSnapshot } from '../world/store.ts';
import type { Limits } from './limits.ts';
import type { Run } from './run.ts';

/** What a fault has to work with. */
export interface Scene {
  readonly run: Run;
  readonly dice: Dice;
  readonly limits: Limits;
  readonly backups: readonly { readonly snapshot: StoreSnapshot; readonly version: number }[];
  /** Who is struck, if the fault needs a broker or a controller. Neither is busy with another fault. */
  readonly broker: BrokerNode | undefined;
  readonly controller: SimNode | undefined;
  readonly durationMs: number;
}

/** Undefined if the fault is not possible now, or would go beyond the limits. */
export type Fault = (scene: Scene) => Promise<unknown> | undefined;

export function anyNode({ dice, broker, controller }: Scene): SimNode | undefined {
  return dice.chance(0.7) ? broker : controller;
}

export function anyHost({ dice, run: { cluster } }: Scene): HostName {
  return dice.pick([...cluster.brokers, ...cluster.brokers, ...cluster.controllers, 'client', 'store']);
}

/** For a fault that is noticed only after a few sessions. */
export function longDurationMs({ run, dice }: Scene): number {
  return dice.int(1, 4) * run.plan.sessionTimeoutMs + dice.int(0, 2_500);
}

export function takeDown(scene: Scene, node: SimNode, strike: () => void | Promise<void>): Promise<void> {
  return scene.limits.occupy(node, async () => {
    await strike();
    await scene.run.wait(scene.durationMs);
    if (!node.isRunning) node.start();
  });
}

export type Links = readonly (readonly [from: HostName, to: HostName])[];

/** Cuts the links, and returns what heals them. */
export function cut({ sim: { network } }: Run, links: Links): () => void {
  for (const [from, to] of links) network.cut(from, to);
  return () => {
    for (const [from, to] of links) network.heal(from, to);
  };
}

export async function cutFor({ run, durationMs }: Scene, links: Links): Promise<void> {
  const heal = cut(run, links);
  await run.wait(durationMs);
  heal();
}

export function linksOf({ run: { cluster } }: Scene, node: SimNode): Links {
  const others = [...cluster.brokers, ...cluster.controllers, cluster.store].filter(
    (other) => other !== node,
  );
  return others.flatMap((other): Links => [
    [node, other],
    [other, node],
  ]);
}
