/** Past this, a stuck disk or peer no longer holds the process. The next start recovers as after a crash. */
const SHUTDOWN_TIMEOUT_MS = 30_000;
/** Ctrl-C reaches a process twice under npm: from the terminal, and forwarded. */
const REPEATED_SIGNAL_MS = 1_000;

export interface Service {
  close(): Promise<void>;
}

/** Asks the process to stop: with the reason for a failure, or with nothing if the service's work is done. */
export type Stop = (error?: unknown) => void;

/**
 * Starts a service and closes it on SIGINT, SIGTERM or a call to `stop`, rejecting with the error given
 * there. A signal during start-up takes effect once `start` resolves, and a second one exits at once.
 */
export async function runUntilStopped(start: (stop: Stop) => Promise<Service>): Promise<void> {
  let stop: Stop = () => undefined;
  const stopped = new Promise<unknown>((resolve) => (stop = resolve));
  let signalledAtMs: number | undefined;
  const onSignal = (): void => {
    signalledAtMs ??= performance.now();
    if (performance.now() - signalledAtMs > REPEATED_SIGNAL_MS) exitNow('Stopped by a second signal');
    stop();
  };
  process.on('SIGINT', onSignal).on('SIGTERM', onSignal);
  // Without a listener, a failed write to either stream would end the process.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);

  const service = await start(stop);
  const failure = await stopped;
  setTimeout(() => exitNow(`Shutdown took over ${SHUTDOWN_TIMEOUT_MS} ms`), SHUTDOWN_TIMEOUT_MS).unref();
  if (failure === undefined) return service.close();
  // The failure that stopped the service is the one to report.
  await service.close().catch(() => undefined);
  throw failure instanceof Error ? failure : new Error('The service failed', { cause: failure });
}

function exitNow(reason: string): never {
  process.stderr.write(`highwater: ${reason}; the next start will recover the logs\n`);
  process.exit(1);
}
