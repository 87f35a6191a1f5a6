export interface Timer {
  /** Stops the callback from running. Does nothing once it has run. */
  cancel(): void;
}

/** Time and timers. Production passes `systemClock`; tests and the simulator pass one that they advance. */
export interface Clock {
  /** Milliseconds since the epoch, for record timestamps and retention. It can jump. */
  nowMs(): number;
  /** Milliseconds since some fixed moment, for deadlines and sessions. It never goes back. */
  monotonicMs(): number;
  /** Runs `callback` once, after `delayMs`. At 0 it runs as soon as pending I/O has been handled. */
  schedule(delayMs: number, callback: () => void): Timer;
}

/** A number in [0, 1), like `Math.random`. */
export type Random = () => number;

/** Waits for `delayMs`, or less if `signal` aborts first. Never rejects. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const wake = (): void => {
      timer.cancel();
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const timer = clock.schedule(delayMs, wake);
    signal?.addEventListener('abort', wake);
  });
}

/** Runs `callback` every `intervalMs` until cancelled. Runs that were missed are not made up for. */
export function repeat(clock: Clock, intervalMs: number, callback: () => void): Timer {
  const tick = (): void => {
    timer = clock.schedule(intervalMs, tick);
    callback();
  };
  let timer = clock.schedule(intervalMs, tick);
  return { cancel: () => timer.cancel() };
}
