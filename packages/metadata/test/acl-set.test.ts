import { AclOperation, AclPermission, includesOperation, PatternType } from '@highwater/protocol';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Acl, aclKey, AclSet, canonicalAddress } from '../src/index.ts';
import { anyAcl, SEEDED } from './fixtures.ts';

const { ALL, ALTER_CONFIGS, DESCRIBE, DESCRIBE_CONFIGS, READ, WRITE } = AclOperation;
const IMPLYING = { [DESCRIBE]: [READ, WRITE], [DESCRIBE_CONFIGS]: [ALTER_CONFIGS] };
const NAMES = ['a', 'ab', 'abc', 'abcd', 'ax', 'abx', 'b', 'bx', 'c', '*x'];

/** Kafka's rules, read straight off the list. */
function allows(acls: Acl[], { principal, address }, resourceType: number, name: string, operation: number) {
  const applying = acls.filter(
    (acl) =>
      acl.resourceType === resourceType &&
      [principal, 'User:*'].includes(acl.principal) &&
      (acl.host === '*' || canonicalAddress(acl.host) === address) &&
      (acl.patternType === PatternType.PREFIXED
        ? name.startsWith(acl.resourceName)
        : [name, '*'].includes(acl.resourceName)),
  );
  const has = (permissionType: number, operations: number[]) =>
    applying.some((acl) => acl.permissionType === permissionType && operations.includes(acl.operation));
  return (
    !has(AclPermission.DENY, [ALL, operation]) &&
    has(AclPermission.ALLOW, [ALL, operation, ...(IMPLYING[operation] ?? [])])
  );
}

test('the index decides as a search of every ACL does, after additions and removals', () => {
  const acls = fc.array(anyAcl, { maxLength: 30, size: 'max' });
  fc.assert(
    fc.property(
      acls,
      fc.nat(10),
      fc.constantFrom('10.0.0.1', '::ffff:10.0.0.1', '::1', '10.0.0.2'),
      (added, removedCount, host) => {
        const set = new AclSet();
        for (const acl of added) set.add(acl);
        const removed = added.slice(0, removedCount);
        for (const acl of removed) set.delete(acl);
        const left = added.filter((acl) => !removed.map(aclKey).includes(aclKey(acl)));
        expect(new Set(set.values().map(aclKey))).toEqual(new Set(left.map(aclKey)));

        const caller = { principal: 'User:ann', address: canonicalAddress(host) };
        const questions = NAMES.flatMap((name) =>
          [READ, WRITE, DESCRIBE, DESCRIBE_CONFIGS].map((operation) => ({ name, operation })),
        );
        expect(
          questions.filter(({ name, operation }) =>
            includesOperation(set.operations(caller, 2, name), operation),
          ),
        ).toEqual(questions.filter(({ name, operation }) => allows(left, caller, 2, name, operation)));
        expect(set.allowsOnSomeTopic(caller, WRITE)).toBe(
          [...NAMES, '*'].some((name) => allows(left, caller, 2, name, WRITE)),
        );
      },
    ),
    SEEDED,
  );
});

test('an address has one spelling, and a name has none', () => {
  const spellings = ['::1', '0:0:0:0:0:0:0:1', '::1%lo', '::ffff:10.0.0.1', '10.0.0.1'];
  expect(spellings.map(canonicalAddress)).toEqual(['[::1]', '[::1]', '[::1]', '10.0.0.1', '10.0.0.1']);
  for (const text of ['', 'localhost', 'beef', '10.0.0.0/8', '010.0.0.1', '10.0.0.256', '10.1'])
    expect(canonicalAddress(text), text).toBeUndefined();
});
