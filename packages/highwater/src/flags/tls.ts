import { type Logger, TlsFiles } from '@highwater/runtime';
import { type Network, TlsNetwork } from '@highwater/transport';
import type { Command, Option } from 'commander';
import { flag } from './common.ts';

export interface TlsFlags {
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly tlsCa?: string;
  readonly clusterTls?: 'on' | 'off';
}

/** The files and networks that the TLS flags ask for. */
export interface Tls {
  /** Undefined if no file is given. */
  readonly files: TlsFiles | undefined;
  /** For a broker's or controller's listeners. Undefined without a certificate. */
  readonly serverNetwork: Network | undefined;
  /** For reaching the cluster from outside it. Undefined if that is done in plain text. */
  readonly clusterNetwork: Network | undefined;
}

export function addTlsFlags(
  command: Command,
  caDescription = "the authorities to trust, in PEM form (default: Node's own)",
  certDescription = 'the certificate chain for TLS, in PEM form; read again when it changes',
): Command {
  return command
    .addOption(flag('--tls-cert <file>', certDescription))
    .addOption(flag('--tls-key <file>', "that certificate's private key, not encrypted"))
    .addOption(flag('--tls-ca <file>', caDescription));
}

export function clusterTlsFlag(): Option {
  const description = 'whether the cluster is reached by TLS (default: on if any --tls flag is given)';
  return flag('--cluster-tls <mode>', description).choices(['on', 'off']);
}

/** Rejects with an `OperatorError` if a file is unfit. The files are watched for as long as the process lives. */
export async function openTls(flags: TlsFlags, logger: Pick<Logger, 'info' | 'warn'>): Promise<Tls> {
  const paths = { cert: flags.tlsCert, key: flags.tlsKey, ca: flags.tlsCa };
  const isGiven = Object.values(paths).some((path) => path !== undefined);
  const files = isGiven ? await TlsFiles.open(paths, logger) : undefined;
  const network = new TlsNetwork(files ?? { current: {} });
  const { clusterTls = isGiven ? 'on' : 'off' } = flags;
  return {
    files,
    serverNetwork: files?.hasCertificate ? network : undefined,
    clusterNetwork: clusterTls === 'on' ? network : undefined,
  };
}
