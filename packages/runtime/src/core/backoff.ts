import type { Random } from './clock.ts';

export interface Backoff {
  /** The pause after one failure. Each further failure doubles it. */
  readonly firstMs: number;
  readonly maxMs: number;
}

/** The pause after `failureCount` failures in a row. Up to half is cut at random, which parts callers that failed together. */
export function backoffMs({ firstMs, maxMs }: Backoff, failureCount: number, random: Random): number {
  return Math.min(firstMs * 2 ** (failureCount - 1), maxMs) * (0.5 + random() / 2);
}
