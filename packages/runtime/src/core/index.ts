/** Time, locks and memory. Nothing here loads a library, so the client and the log engine can use it. */
export * from './backoff.ts';
export * from './buffer-recycler.ts';
export * from './clock.ts';
export * from './memory-scheduler.ts';
export * from './mutex.ts';
export * from './notifier.ts';
export * from './system/system-clock.ts';
