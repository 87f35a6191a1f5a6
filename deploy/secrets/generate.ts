/**
 * Makes whichever of the stack's secrets are missing, each in a folder that is a volume of its own, and leaves
 * the others as they are. Node runs this file as it is, so it imports only Node's own modules.
 */
import { createHash, randomBytes, randomUUID } from 'node:crypto';
import {
  closeSync,
  existsSync,
  fchmodSync,
  fsyncSync,
  linkSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';

const root = process.argv[2] ?? '/secrets';

const SECRET_BYTES = 32;
const OWNER_ONLY = 0o400;
/** Redis runs as a user of its image's choosing. */
const ANY_USER = 0o444;

/** The file appears whole or not at all, even if the power fails. */
function publish(path: string, text: string, mode: number, place: (from: string, to: string) => void): void {
  const draft = `${path}.${randomUUID()}`;
  const file = openSync(draft, 'wx', OWNER_ONLY);
  try {
    writeFileSync(file, text);
    fchmodSync(file, mode);
    fsyncSync(file);
    place(draft, path);
  } finally {
    closeSync(file);
    rmSync(draft, { force: true });
  }
  const folder = openSync(dirname(path), 'r');
  fsyncSync(folder);
  closeSync(folder);
}

/** Unlike a rename, a link cannot replace a secret that another run has just made. */
function linkIfMissing(from: string, to: string): void {
  try {
    linkSync(from, to);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
  }
}

function secret(name: string): string {
  const path = join(root, name);
  if (!existsSync(path)) {
    publish(path, `${randomBytes(SECRET_BYTES).toString('hex')}\n`, OWNER_ONLY, linkIfMissing);
    console.error(JSON.stringify({ service: 'secrets', path, msg: 'generated' }));
  }
  return readFileSync(path, 'utf8').trim();
}

function hashed(password: string): string {
  return `#${createHash('sha256').update(password).digest('hex')}`;
}

secret('cluster/secret');
secret('metrics/password');

// The metadata holds the users and ACLs, so the gateway is kept to its own keys.
const gatewayRights = '~highwater:gateway:* &highwater:gateway:* +@all -@dangerous +info';
const redisUsers = [
  `user default on ${hashed(secret('redis-controller/password'))} ~* &* +@all`,
  `user gateway on ${hashed(secret('redis-gateway/password'))} ${gatewayRights}`,
  'user health on nopass -@all +ping',
];
publish(join(root, 'redis-users/users.acl'), `${redisUsers.join('\n')}\n`, ANY_USER, renameSync);
