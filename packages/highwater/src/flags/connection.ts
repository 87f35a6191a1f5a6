/** How the commands that are a cluster's clients reach it. */
import type { ClientOptions, SaslOptions } from '@highwater/client';
import { OperatorError } from '@highwater/runtime';
import {
  type Address,
  formatAddress,
  MAX_USER_NAME_BYTES,
  parseAddresses,
  SASL_MECHANISMS,
} from '@highwater/transport';
import type { Command } from 'commander';
import { note } from '../terminal/output.ts';
import { bootstrapFlag, flag, type JsonFlags, wholeNumber } from './common.ts';
import { addSecretFlags, passwordOf, type SecretFlags } from './secrets.ts';
import { addTlsFlags, clusterTlsFlag, openTls, type TlsFlags } from './tls.ts';

const DEFAULT_BOOTSTRAP = 'localhost:9092';
const DEFAULT_TIMEOUT_MS = 5_000;
const MAX_TIMEOUT_MS = 3_600_000;

export interface ConnectionFlags extends TlsFlags, SecretFlags<'password'> {
  readonly bootstrap: Address[];
  readonly user?: string;
  readonly saslMechanism: SaslOptions['mechanism'];
  readonly timeoutMs: number;
}

export type ClientFlags = ConnectionFlags & JsonFlags;

/** Call it after the command's own flags have been added: what follows is listed under its heading. */
export function addConnectionFlags(command: Command): Command {
  command
    .optionsGroup('Connection:')
    .addOption(bootstrapFlag().default(parseAddresses(DEFAULT_BOOTSTRAP), DEFAULT_BOOTSTRAP))
    .addOption(
      flag(
        '--timeout-ms <ms>',
        'how long the cluster may take over each step',
        wholeNumber(1, MAX_TIMEOUT_MS),
      ).default(DEFAULT_TIMEOUT_MS),
    )
    .addOption(flag('--user <name>', 'the user to log in as', userName));
  addSecretFlags(command, 'password', "that user's password (default: ask on the terminal)").addOption(
    flag('--sasl-mechanism <name>', 'how to log in').choices(SASL_MECHANISMS).default('SCRAM-SHA-256'),
  );
  const certificate = 'a certificate chain in PEM form, for brokers that ask their clients for one';
  return addTlsFlags(command, undefined, certificate).addOption(clusterTlsFlag());
}

export function userName(text: string): string {
  if (text !== '' && Buffer.byteLength(text) <= MAX_USER_NAME_BYTES) return text;
  throw new RangeError(`Expected a name of 1 to ${MAX_USER_NAME_BYTES} bytes`);
}

/** Reads the files that the flags name, and may ask for the password. */
export async function clientOptionsOf(flags: ConnectionFlags): Promise<ClientOptions> {
  const warn = (_details: unknown, message?: string): void => note(`highwater: ${message ?? ''}`);
  const { files, clusterNetwork } = await openTls(flags, { info: () => undefined, warn });
  files?.close();
  return {
    bootstrap: flags.bootstrap.map(formatAddress),
    clientId: 'highwater-cli',
    connectTimeoutMs: flags.timeoutMs,
    requestTimeoutMs: flags.timeoutMs,
    tls: clusterNetwork === undefined ? undefined : (files?.current ?? true),
    sasl: await saslOf(flags),
  };
}

async function saslOf(flags: ConnectionFlags): Promise<SaslOptions | undefined> {
  const { user: username, saslMechanism: mechanism } = flags;
  const given = passwordOf('password', flags.password, flags.passwordFile);
  if (username !== undefined)
    return { mechanism, username, password: given ?? (await askPassword(username)) };
  if (given === undefined) return undefined;
  throw new OperatorError('A password has no use without --user');
}

async function askPassword(username: string): Promise<string> {
  const { askHidden } = await import('../terminal/prompt.ts');
  const typed = process.stdin.isTTY ? await askHidden(`Password of ${username}: `) : '';
  const password = passwordOf('password', typed === '' ? undefined : typed, undefined);
  if (password !== undefined) return password;
  throw new OperatorError('--user needs a password: pass --password-file, or set HIGHWATER_PASSWORD');
}
