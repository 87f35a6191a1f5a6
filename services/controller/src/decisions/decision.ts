import type { ChangeInit, ClusterView } from '@highwater/metadata';
import type { Random } from '@highwater/runtime/core';
import type { Sessions } from './sessions.ts';

/** All that a decision may look at. Decisions are synchronous, do no I/O and change nothing themselves. */
export interface Situation {
  readonly cluster: ClusterView;
  readonly sessions: Sessions;
  readonly nowMs: number;
  readonly random: Random;
}

/** The reply is sent only once the change is committed and applied. */
export interface Decision<Reply> {
  readonly change?: ChangeInit | undefined;
  readonly reply: Reply;
}

/** An expected refusal, in the shape that responses carry it. */
export interface Refusal {
  readonly errorCode: number;
  readonly errorMessage: string;
}

export const GRANTED = { errorCode: 0, errorMessage: null } as const;

export function refuse(errorCode: number, errorMessage: string): Refusal {
  return { errorCode, errorMessage };
}

export function isRefusal(value: object): value is Refusal {
  return 'errorCode' in value;
}

/**
 * The next value of a counter that must never repeat. The stored value is what makes it so; the clock is a
 * second guard, for when the store rolled back and everyone who knew better is down.
 */
export function nextUnique(last: number, nowMs: number): number {
  return Math.max(last + 1, Math.floor(nowMs));
}
