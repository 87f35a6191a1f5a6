import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from '@highwater/runtime';
import type { Surveyor } from './surveyor.ts';

/** Short at first, since the brokers may only be starting. */
const FIRST_PAUSE_MS = 250;
const MAX_PAUSE_MS = 60_000;

/** Warns once if the cluster turns out to have no authentication, now or later. It ends then, or at `signal`. */
export async function warnIfClusterIsOpen(
  surveyor: Surveyor,
  address: { readonly host: string; readonly port: number },
  logger: Logger,
  signal: AbortSignal,
): Promise<void> {
  for (let pauseMs = FIRST_PAUSE_MS; (await surveyor.requiresLogin()) !== false;) {
    if (!(await sleep(pauseMs, true, { signal }).catch(() => false))) return;
    pauseMs = Math.min(pauseMs * 2, MAX_PAUSE_MS);
  }
  logger.warn(
    address,
    'listening beyond loopback, for a cluster without authentication: anyone who reaches this port sees the names of its topics and groups, and anyone who reaches a broker can read and write them. Start the controllers with --admin-password',
  );
}
