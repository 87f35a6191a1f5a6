import { expect, test } from 'vitest';
import { aclsOf } from '../src/admin/acl-rules.ts';
import { judge } from '../src/admin/judge.ts';

test.each([
  [{ topic: ['t'] }, 'Say what'],
  [{ operation: ['read'] }, 'Say on what'],
  [{ consumer: true, group: ['g'] }, 'need --topic'],
  [{ producer: true, topic: ['t'], group: ['g'] }, '--group needs an --operation'],
  [{ operation: ['write'], group: ['g'] }, 'A group has no operation write'],
  [{ operation: ['read'], topic: ['shop-*'], deny: true }, 'No topic has a "*"'],
])('ACL flags that would not do what they seem to are refused: %j', (flags, message) => {
  expect(() => aclsOf('User:alice', flags)).toThrow(message);
});

test('a replica that a move is adding does not raise the ISR that writes need', () => {
  const statusWith = (isr: number[]) =>
    judge({
      id: 'c',
      brokers: [1, 2, 3].map((id) => ({ id, host: 'h', port: id, rack: null })),
      topics: [
        {
          name: 't',
          id: 'i',
          isInternal: false,
          partitions: [{ partition: 0, leader: isr[0] ?? null, leaderEpoch: 0, replicas: [1, 3, 2], isr }],
        },
      ],
      moves: [{ topic: 't', partition: 0, replicas: [1, 3, 2], adding: [3], removing: [2] }],
      sizeBytes: new Map(),
      minIsr: new Map([['t', 3]]),
      problems: [],
    });
  const counts = (status) => [
    status.isHealthy,
    status.underReplicatedCount,
    status.underMinIsrCount,
    status.offlineCount,
  ];
  expect([[1, 2, 3], [1, 2], [1], []].map((isr) => counts(statusWith(isr)))).toEqual([
    [true, 0, 0, 0],
    [false, 1, 0, 0],
    [false, 1, 1, 0],
    [false, 0, 0, 1],
  ]);
});
