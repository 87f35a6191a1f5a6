import { OperatorError } from './operator-error.ts';
import type { TlsFiles } from './tls-files.ts';

const DEFAULT_PORT = 6379;

export interface RedisTarget {
  /** How messages refer to the server. It holds no credentials. */
  readonly name: string;
  readonly host: string;
  readonly port: number;
  readonly usesTls: boolean;
  /** Whom to trust under TLS, and the certificate to show if Redis asks for one. */
  readonly tls?: TlsFiles | undefined;
  readonly database: number;
  /** The arguments of AUTH: none, a password, or a user name and a password. */
  readonly credentials: readonly string[];
}

/** Its errors never quote the URL, since any part of a malformed one may be the password. */
export function parseRedisUrl(text: string, tls?: TlsFiles): RedisTarget {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url === undefined || !['redis:', 'rediss:'].includes(url.protocol) || url.hostname === '') {
    throw badUrl('it is not a Redis URL');
  }
  if (url.search !== '' || url.hash !== '') throw badUrl('it takes nothing after "?" or "#"');
  if (!/^(\/\d{0,9})?$/.test(url.pathname)) throw badUrl('the database is not a number');
  const host = url.hostname.replace(/^\[(.*)\]$/, '$1');
  const port = url.port === '' ? DEFAULT_PORT : Number(url.port);
  return {
    name: `Redis at ${url.hostname}:${port}`,
    host,
    port,
    usesTls: url.protocol === 'rediss:',
    tls,
    database: Number(url.pathname.slice(1)),
    credentials: credentialsOf(url),
  };
}

function credentialsOf({ username, password }: URL): string[] {
  if (username === '' && password === '') return [];
  if (password === '') throw badUrl('it has a user name but no password');
  try {
    return (username === '' ? [password] : [username, password]).map(decodeURIComponent);
  } catch {
    throw badUrl('a "%" in the user name or password starts no valid escape');
  }
}

function badUrl(problem: string): OperatorError {
  return new OperatorError(
    `Cannot use --redis-url: ${problem}. Write redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], ` +
      'with any special characters in the password percent-encoded',
  );
}
