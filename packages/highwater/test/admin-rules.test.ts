import { expect, test } from 'vitest';
import { aclsOf } from '../src/admin/acl-rules.ts';

test.each([
  [{ topic: ['t'] }, 'Say what'],
  [{ operation: ['read'] }, 'Say on what'],
  [{ consumer: true, group: ['g'] }, 'need --topic'],
  [{ producer: true, topic: ['t'], group: ['g'] }, '--group needs an --operation'],
  [{ operation: ['write'], group: ['g'] }, 'A group has no operation write'],
  [{ operation: ['read'], transactionalId: ['x'] }, 'A transactional-id has no operation read'],
  [{ operation: ['read'], topic: ['shop-*'], deny: true }, 'No topic has a "*"'],
])('ACL flags that would not do what they seem to are refused: %j', (flags, message) => {
  expect(() => aclsOf('User:alice', flags)).toThrow(message);
});
