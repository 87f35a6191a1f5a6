/** A small and a large server side by side, and the figures that they give as they take turns. */
import { Admin } from '@highwater/client';
import type { ClusterNode } from '../../test/support/cluster-node.ts';
import { prepareProcessCluster, type ProcessCluster } from '../../test/support/cluster.ts';
import type { Settings } from '../../test/support/kafka.ts';
import { markdownTable } from '../../test/support/table.ts';
import { spread } from '../report.ts';
import { formatSpread } from './command.ts';
import { neverSync } from '../workloads.ts';

export const GROWTH_FACTOR = 10;
const SIZES = ['small', 'large'] as const;
export type Size = (typeof SIZES)[number];

/** One broker and its controller. */
export interface Server {
  readonly size: Size;
  /** 1 or `GROWTH_FACTOR`. */
  readonly factor: number;
  readonly cluster: ProcessCluster;
  readonly broker: ClusterNode;
  readonly admin: Admin;
}

export interface Figure {
  readonly label: string;
  readonly decimals: number;
  readonly target?: Target;
}

export interface Target {
  readonly text: string;
  /** Gets the median of the runs' ratios, and the large server's median. */
  isMet(ratio: number, large: number): boolean;
}

export const atMost = (limit: number): Target => ({
  text: `at most ${limit}`,
  isMet: (ratio) => ratio <= limit,
});

export const atLeast = (limit: number): Target => ({
  text: `at least ${limit}`,
  isMet: (ratio) => ratio >= limit,
});

export interface Row extends Record<Size, number[]> {
  readonly label: string;
  /** Large over small, within each run. */
  readonly ratios: number[];
  readonly target: string | undefined;
  readonly isMet: boolean | undefined;
}

/** Rows come in the order of their first sample. */
export class Samples {
  readonly #byFigure = new Map<Figure, Record<Size, number[]>>();

  add(figure: Figure, size: Size, value: number): void {
    const samples = this.#byFigure.get(figure) ?? { small: [], large: [] };
    samples[size].push(value);
    this.#byFigure.set(figure, samples);
  }

  rows(): Row[] {
    return [...this.#byFigure].map(([{ label, target }, { small, large }]) => {
      const ratios = large.map((value, run) => value / (small[run] ?? NaN));
      const isMet = target?.isMet(spread(ratios)?.median ?? NaN, spread(large)?.median ?? NaN);
      return { label, small, large, ratios, target: target?.text, isMet };
    });
  }

  table(title: string, headings: readonly string[]): string {
    const decimals = [...this.#byFigure.keys()].map((figure) => figure.decimals);
    const body = this.rows().map(({ label, small, large, ratios, target, isMet }, row) => [
      label,
      ...[small, large].map((samples) => formatSpread(samples, decimals[row] ?? 0)),
      formatSpread(ratios, 2),
      target === undefined ? '' : `${target}: ${isMet ? 'met' : 'MISSED'}`,
    ]);
    return markdownTable([title, ...headings, 'Ratio', 'Target'], body);
  }
}

/** Who goes first changes with each run, so that a drift in the machine's speed favours neither. */
export function inTurn<T>(sides: readonly T[], run: number): readonly T[] {
  return run % 2 === 0 ? sides : sides.toReversed();
}

export async function timeMs(task: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await task();
  return performance.now() - startMs;
}

function serverOf(size: Size, cluster: ProcessCluster): Server {
  const admin = new Admin({ bootstrap: cluster.bootstrap });
  return { size, factor: size === 'small' ? 1 : GROWTH_FACTOR, cluster, broker: cluster.broker(1), admin };
}

/**
 * Calls `use` with one new pair after another. No data is removed until the last has ended, because ext4 can
 * take far longer to create a file while there are inodes that it has just freed.
 */
export async function withPairs(
  settings: Settings,
  pairCount: number,
  use: (servers: readonly Server[], index: number) => Promise<void>,
): Promise<void> {
  const started: Server[] = [];
  try {
    for (let index = 0; index < pairCount; index++) {
      const pair: Server[] = [];
      for (const size of SIZES)
        pair.push(
          serverOf(
            size,
            await prepareProcessCluster({
              brokers: 1,
              redis: false,
              settings: { ...neverSync, ...settings },
            }),
          ),
        );
      started.push(...pair);
      try {
        await Promise.all(pair.map(({ cluster }) => cluster.start()));
        await use(pair, index);
      } finally {
        await Promise.all(pair.flatMap(({ admin, cluster }) => [admin.close(), cluster.kill()]));
      }
    }
  } finally {
    await Promise.all(started.map(({ cluster }) => cluster.destroy()));
  }
}
