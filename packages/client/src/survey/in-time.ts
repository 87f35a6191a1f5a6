import type { Clock } from '@highwater/runtime/core';
import { type KafkaError, timedOut } from '../errors.ts';

/** Stops waiting for `asking` after the time. It is not cancelled, and must end by a bound of its own. */
export function inTime<T>(clock: Clock, action: string, timeoutMs: number, asking: Promise<T>): Promise<T> {
  return new Promise((resolve, reject: (error: KafkaError) => void) => {
    const timer = clock.schedule(timeoutMs, () => reject(timedOut(action, timeoutMs, undefined)));
    asking.finally(() => timer.cancel()).then(resolve, reject);
  });
}
