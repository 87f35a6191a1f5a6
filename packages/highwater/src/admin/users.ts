import { readText } from '@highwater/runtime';
import { MAX_PASSWORD_BYTES } from '@highwater/transport';
import type { ClientFlags } from '../flags/connection.ts';
import { passwordIn } from '../flags/secrets.ts';
import { ignoring, usageError } from '../terminal/failure.ts';
import { printable, shellWord } from '../terminal/output.ts';
import { askHidden } from '../terminal/prompt.ts';
import { table } from '../terminal/table.ts';
import { plural } from '../terminal/units.ts';
import {
  ALTER_CLUSTER,
  type DeleteFlags,
  DESCRIBE_CLUSTER,
  remark,
  report,
  wasDone,
  withSession,
} from './session.ts';

export type SetFlags = ClientFlags & { readonly newPasswordFile?: string };

export async function listUsers(flags: ClientFlags): Promise<void> {
  const users = await withSession(flags, [DESCRIBE_CLUSTER], ({ admin }) => admin.listUsers());
  await report(flags, { users }, () =>
    table(users, [
      ['USER', (user) => user.name],
      ['MECHANISMS', (user) => user.credentials.map(({ mechanism }) => mechanism)],
    ]),
  );
  if (users.length === 0) remark(flags, 'There is no user. Create one with: highwater users set NAME');
}

export async function setUser(name: string, flags: SetFlags): Promise<void> {
  const created = await withSession(flags, [ALTER_CLUSTER], async ({ admin }) => {
    // Asked first, so that nobody types a password twice to learn that the cluster is not there.
    const users = await admin.listUsers();
    await admin.setUser({ name, password: await newPassword(name, flags) });
    return !users.some((user) => user.name === name);
  });
  await report(flags, { name, created }, () => [
    printable(created ? `Created user ${name}.` : `Replaced the password of user ${name}.`),
  ]);
  if (created) remark(flags, 'A user may do only what ACLs allow. See: highwater acls add --help');
}

export async function deleteUser(name: string, flags: DeleteFlags): Promise<void> {
  const { acls = [], deleted } = await withSession(flags, [ALTER_CLUSTER], async ({ admin }) => ({
    acls: await admin.listAcls({ principal: `User:${name}` }).catch(ignoring('SECURITY_DISABLED')),
    deleted: await wasDone(admin.deleteUser(name), 'RESOURCE_NOT_FOUND', flags.ifExists),
  }));
  await report(flags, { name, deleted }, () => [
    printable(deleted ? `Deleted user ${name}.` : `There is no user ${name}.`),
  ]);
  const removal = `highwater acls remove ${shellWord(`User:${name}`)} --all`;
  if (acls.length > 0)
    remark(
      flags,
      `A new user of that name would get its ${plural(acls.length, 'ACL')}. To prevent that: ${removal}`,
    );
}

async function newPassword(name: string, { newPasswordFile: file }: SetFlags): Promise<string> {
  if (file !== undefined)
    return passwordIn(`--new-password-file ${file}`, readText(file, '--new-password-file'));
  if (!process.stdin.isTTY) return passwordIn('The password on standard input', await readInput());
  const password = passwordIn('The password', await askHidden(`New password for ${name}: `));
  if (password === (await askHidden('Once more: '))) return password;
  throw usageError('The two passwords differ, so nothing was changed');
}

/** Stops once it has too much for a password, even if some of that is a byte order mark. */
async function readInput(): Promise<string> {
  let bytes = Buffer.alloc(0);
  for await (const chunk of process.stdin) {
    bytes = Buffer.concat([bytes, chunk as Buffer]);
    if (bytes.length > 2 * MAX_PASSWORD_BYTES) break;
  }
  return new TextDecoder().decode(bytes);
}
