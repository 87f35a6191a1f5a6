import type { Acl, AclFilter, Admin } from '@highwater/client';
import type { ClientFlags } from '../flags/connection.ts';
import { CommandError } from '../terminal/failure.ts';
import { shellWord } from '../terminal/output.ts';
import { table } from '../terminal/table.ts';
import { plural } from '../terminal/units.ts';
import { aclsOf, type ResourceFlags, resourcesOf, type RuleFlags } from './acl-rules.ts';
import { ALTER_CLUSTER, DESCRIBE_CLUSTER, mapLimited, remark, report, withSession } from './session.ts';

const EVERY_USER = 'User:*';

export type ListFlags = ClientFlags & ResourceFlags;
export interface RemoveFlags extends ClientFlags, RuleFlags {
  readonly all?: boolean;
  readonly ifExists?: boolean;
  readonly dryRun?: boolean;
}

export async function listAcls(principal: string | undefined, flags: ListFlags): Promise<void> {
  const filters = resourcesOf(flags).map((resource): AclFilter => ({ ...resource, patternType: 'match' }));
  const found = await withSession(flags, [DESCRIBE_CLUSTER], ({ admin }) =>
    matching(admin, filters.length > 0 ? filters : [{}]),
  );
  const acls = found.filter(
    (acl) => principal === undefined || [principal, EVERY_USER].includes(acl.principal),
  );
  await report(flags, { acls }, () => tableOf(acls));
  if (acls.length === 0) remark(flags, 'There is no ACL to show. See: highwater acls add --help');
}

export async function addAcls(principal: string, flags: ClientFlags & RuleFlags): Promise<void> {
  const acls = aclsOf(principal, flags);
  await withSession(flags, [ALTER_CLUSTER], ({ admin }) => admin.createAcls(acls));
  await report(flags, { acls }, () => [`Added ${plural(acls.length, 'ACL')}:`, ...tableOf(acls)]);
}

/** Every filter names the principal, so no slip removes another user's ACLs. */
export async function removeAcls(principal: string, flags: RemoveFlags): Promise<void> {
  const { dryRun = false } = flags;
  const filters: AclFilter[] = flags.all === true ? [{ principal }] : aclsOf(principal, flags);
  const acls = await withSession(flags, [ALTER_CLUSTER], ({ admin }) =>
    dryRun ? matching(admin, filters) : admin.deleteAcls(filters),
  );
  // Whoever meant to take a permission away must learn that it is still there.
  if (acls.length === 0 && flags.ifExists !== true) {
    const hint = `--prefixed, --host and --deny must match too. See: highwater acls list ${shellWord(principal)}`;
    throw new CommandError('ACL_NOT_FOUND', 'No ACL matches, so none was removed', hint);
  }
  await report(flags, { dryRun, acls }, () =>
    acls.length === 0
      ? ['No ACL matches.']
      : [`${dryRun ? 'Would remove' : 'Removed'} ${plural(acls.length, 'ACL')}:`, ...tableOf(acls)],
  );
}

async function matching(admin: Admin, filters: readonly AclFilter[]): Promise<Acl[]> {
  const found = (await mapLimited(filters, (filter) => admin.listAcls(filter))).flat();
  return [...new Map(found.map((acl) => [JSON.stringify(acl), acl])).values()];
}

function tableOf(acls: readonly Acl[]): string[] {
  return table(acls, [
    ['PRINCIPAL', (acl) => acl.principal],
    ['PERMISSION', (acl) => acl.permission],
    ['OPERATION', (acl) => acl.operation],
    ['RESOURCE', (acl) => acl.resourceType],
    ['NAME', (acl) => acl.resourceName],
    ['PATTERN', (acl) => acl.patternType],
    ['HOST', (acl) => acl.host],
  ]);
}
