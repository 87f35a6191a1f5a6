import { randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { tempDir } from './janitor.ts';
import { run } from './run.ts';

export interface Certificate {
  readonly certFile: string;
  readonly keyFile: string;
  /** The same, as PEM text. */
  readonly cert: string;
  readonly key: string;
}

/** A certificate authority that exists for one test run. */
export interface Authority {
  readonly caFile: string;
  readonly ca: string;
  /** A certificate for these host names and IPv4 addresses, fit for servers and clients. */
  issue(names?: readonly string[]): Promise<Certificate>;
}

async function makeCertificate(folder: string, args: readonly string[]): Promise<Certificate> {
  const name = randomBytes(6).toString('hex');
  const [certFile, keyFile] = [join(folder, `${name}.crt`), join(folder, `${name}.key`)];
  const keyArgs = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', keyFile];
  const certArgs = ['-config', '/dev/null', '-days', '2', '-subj', `/CN=test-${name}`, '-out', certFile];
  await run('openssl', ['req', '-x509', ...keyArgs, ...certArgs, ...args], { check: true });
  return { certFile, keyFile, cert: await readFile(certFile, 'utf8'), key: await readFile(keyFile, 'utf8') };
}

function extensions(...lines: string[]): string[] {
  return lines.flatMap((line) => ['-addext', line]);
}

/** Needs OpenSSL 3. The files are in a temporary folder. */
export async function makeAuthority(): Promise<Authority> {
  const folder = tempDir('certificates');
  const root = await makeCertificate(
    folder,
    extensions('basicConstraints=critical,CA:TRUE', 'keyUsage=critical,keyCertSign'),
  );
  return {
    caFile: root.certFile,
    ca: root.cert,
    issue(names = ['localhost', '127.0.0.1']) {
      const altNames = names.map((name) => (/^[\d.]+$/.test(name) ? `IP:${name}` : `DNS:${name}`));
      return makeCertificate(folder, [
        ...['-CA', root.certFile, '-CAkey', root.keyFile],
        ...extensions(`subjectAltName=${altNames.join(',')}`, 'extendedKeyUsage=serverAuth,clientAuth'),
      ]);
    },
  };
}

/** The flags that make a service serve `certificate` and trust `authority`. */
export function tlsArgs({ certFile, keyFile }: Certificate, authority?: Authority): string[] {
  return ['--tls-cert', certFile, '--tls-key', keyFile, ...(authority ? ['--tls-ca', authority.caFile] : [])];
}
