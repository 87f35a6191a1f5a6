import { Admin, Cluster } from '@highwater/client';
import { Semaphore } from '@highwater/runtime/core';
import type { JsonFlags } from '../flags/common.ts';
import { type ClientFlags, clientOptionsOf, type ConnectionFlags } from '../flags/connection.ts';
import { CommandError, ignoring, isKafkaError, type Need, needing } from '../terminal/failure.ts';
import { note, printJson, printLines } from '../terminal/output.ts';

const CALLS_AT_ONCE = 16;

export const DESCRIBE_CLUSTER: Need = { operation: 'describe', cluster: true };
export const ALTER_CLUSTER: Need = { operation: 'alter', cluster: true };

export type DeleteFlags = ClientFlags & { readonly ifExists?: boolean };

export interface Session {
  readonly admin: Admin;
  readonly cluster: Cluster;
}

/** Runs `work` with a client, and closes that. `needs` are named if the brokers deny something. */
export async function withSession<T>(
  flags: ConnectionFlags,
  needs: readonly Need[],
  work: (session: Session) => Promise<T>,
): Promise<T> {
  const cluster = new Cluster(await clientOptionsOf(flags));
  const admin = new Admin(cluster.share());
  try {
    return await needing(needs, () => work({ admin, cluster }));
  } finally {
    await admin.close();
    cluster.close();
  }
}

/** Prints a command's result, for scripts or for people. */
export function report(flags: JsonFlags, result: object, lines: () => readonly string[]): Promise<void> {
  return flags.json === true ? printJson(result) : printLines(lines());
}

/** A remark for people. With `--json`, standard error carries only the failure. */
export function remark(flags: JsonFlags, text: string): void {
  if (flags.json !== true) note(text);
}

/** Resolves with whether `work` was done. If `isTolerated`, a refusal with this code means no. */
export async function wasDone(work: Promise<unknown>, code: string, isTolerated = false): Promise<boolean> {
  const done = work.then(() => true);
  return (await (isTolerated ? done.catch(ignoring(code)) : done)) ?? false;
}

/** For `catch`: says this in place of the client's words, if the brokers do not serve the request. */
export function ifUnsupported(message: string, hint: string): (error: unknown) => never {
  return (error) => {
    throw isKafkaError(error, 'UNSUPPORTED_VERSION') ? new CommandError(error.code, message, hint) : error;
  };
}

/** Like `map`, with only a few calls under way. */
export function mapLimited<T, R>(items: readonly T[], ask: (item: T) => Promise<R>): Promise<R[]> {
  const calls = new Semaphore(CALLS_AT_ONCE);
  return Promise.all(items.map((item) => calls.run(() => ask(item))));
}
