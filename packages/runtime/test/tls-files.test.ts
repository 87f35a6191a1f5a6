import { createPrivateKey } from 'node:crypto';
import { mkdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { describeWith, eventually, makeAuthority, tempDir } from '../../../test/support/index.ts';
import { TlsFiles } from '../src/index.ts';

function replace(path: string, text: string): string {
  writeFileSync(`${path}.new`, text);
  renameSync(`${path}.new`, path);
  return path;
}

describeWith(['openssl'], 'TlsFiles', () => {
  let authority, first, second;
  beforeAll(async () => {
    authority = await makeAuthority();
    [first, second] = [await authority.issue(), await authority.issue()];
  });

  function write({ cert, key, ca = authority.ca }, folder = tempDir('tls')) {
    const entries = Object.entries({ cert, key, ca });
    return Object.fromEntries(entries.map(([name, text]) => [name, replace(join(folder, name), text)]));
  }

  async function open(paths) {
    const warnings = [];
    const changes = [];
    const files = await TlsFiles.open(paths, { info() {}, warn: (...line) => warnings.push(line) }, 5);
    onTestFinished(() => files.close());
    files.subscribe((pems) => changes.push(pems));
    return { files, warnings, changes };
  }

  const encrypted = (type) =>
    createPrivateKey(first.key).export({ type, format: 'pem', cipher: 'aes-256-cbc', passphrase: 'secret' });

  test.each([
    [/--tls-key \S+: there is no such file/, () => ({ ...write(first), key: join(tempDir('tls'), 'none') })],
    [/--tls-key \S+: it is not the key of the first/, () => write({ ...first, key: second.key })],
    [/--tls-key \S+: the key is encrypted/, () => write({ ...first, key: encrypted('pkcs8') })],
    [/--tls-key \S+: the key is encrypted/, () => write({ ...first, key: encrypted('sec1') })],
    [/--tls-key \S+: it holds no private key/, () => write({ ...first, key: first.cert })],
    [/--tls-cert \S+: it holds no certificate/, () => write({ ...first, cert: first.key })],
    [
      /--tls-ca \S+: certificate 2 in it is/,
      () => write({ ...first, ca: authority.ca + first.cert.slice(0, 99) }),
    ],
    [/--tls-ca \S+: it is not a regular file/, () => ({ ca: tempDir('tls') })],
    [/--tls-key: it takes the path of a file/, () => ({ ...write(first), key: first.key })],
    [/both --tls-cert and --tls-key/, () => ({ cert: first.certFile })],
  ])('refuses to start with %s, and quotes no key', async (message, paths) => {
    const error = await open(paths()).catch((thrown) => thrown);
    expect(error).toMatchObject({ name: 'OperatorError', message: expect.stringMatching(message) });
    for (const { key } of [first, second]) expect(inspect(error)).not.toContain(key.split('\n')[2]);
  });

  test('keeps the old pair until both halves of the new one are there, and warns once', async () => {
    const paths = write(first);
    const { files, warnings, changes } = await open(paths);
    replace(paths.cert, second.cert);
    await eventually(() => warnings.length > 0);
    // Each change of the authorities that it takes in shows that it has looked again.
    for (const ca of [authority.ca + first.cert, authority.ca]) {
      replace(paths.ca, ca);
      await eventually(() => files.current.ca === ca);
    }
    expect(files.current).toMatchObject({ cert: first.cert, key: first.key });
    replace(paths.key, second.key);
    await eventually(() => changes.length === 3);
    expect(changes[2]).toEqual({ cert: second.cert, key: second.key, ca: authority.ca });
    expect(warnings).toEqual([
      [{ problem: expect.stringContaining('is not the key of') }, 'keeping the old TLS certificate'],
    ]);
  });

  test('follows a symlink that is swapped, as Kubernetes does', async () => {
    const root = tempDir('tls');
    for (const [name, pair] of Object.entries({ first, second })) {
      mkdirSync(join(root, name));
      write(pair, join(root, name));
      symlinkSync(name, join(root, `to-${name}`));
    }
    const { files } = await open({ cert: join(root, 'to-first/cert'), key: join(root, 'to-first/key') });
    expect(files.current.cert).toBe(first.cert);
    renameSync(join(root, 'to-second'), join(root, 'to-first'));
    await eventually(() => files.current.cert === second.cert);
    expect(files.current.key).toBe(second.key);
  });
});
