import { ErrorCode } from '@highwater/protocol';
import { expect, test } from 'vitest';
import { brokerError } from '../src/errors.ts';
import { HeartbeatMembership } from '../src/group/heartbeat-membership.ts';
import { Consumer } from '../src/index.ts';

const reading = (...indexes: number[]) =>
  new Map(indexes.map((partition) => [`t/${partition}`, { topic: 't', topicId: 'id', partition }]));
const owning = (...partitions: number[]) => [{ topicId: 'id', partitions }];
const answer = (memberEpoch: number, ...partitions: number[]) => ({
  ...{ memberId: null, memberEpoch, heartbeatIntervalMs: 5000 },
  assignment: { topicPartitions: owning(...partitions) },
});

/** It has been given partitions 0 and 1 in epoch 1. */
function joined() {
  let count = 0;
  const member = new HeartbeatMembership(
    { groupInstanceId: null, sessionTimeoutMs: 45_000 },
    () => `m${++count}`,
  );
  member.subscribe(['t']);
  member.learnTopicIds(() => 'id');
  member.answered(member.beginHeartbeat([]), answer(1, 0, 1), 0);
  return member;
}

test('a heartbeat claims a partition from when it is given until the consumer has let go of it', () => {
  const member = joined();
  const report = member.beginHeartbeat([]);
  expect(report.topicPartitions).toEqual(owning(0, 1));
  member.answered(report, answer(1, 0), 0);
  expect(member.next(reading(0, 1))).toMatchObject({ kind: 'revoke', partitions: [{ partition: 1 }] });
  expect(member.beginHeartbeat(reading(0, 1).values()).topicPartitions).toEqual(owning(0, 1));
  expect(member.next(reading(0))).toEqual({ kind: 'join' });
  const release = member.beginHeartbeat(reading(0).values());
  expect(release.topicPartitions).toEqual(owning(0));
  member.answered(release, answer(2, 0), 0);
  expect(member.next(reading(0))).toEqual({ kind: 'rest' });
});

test('a fenced member drops its partitions before it joins again', () => {
  const member = joined();
  member.heartbeatFailed(member.beginHeartbeat([]), brokerError(ErrorCode.FENCED_MEMBER_EPOCH, 'g'));
  expect(member.next(reading(0)).kind).toBe('lose');
  expect(member.beginHeartbeat(reading(0).values())).toBeUndefined();
  expect(member.next(reading()).kind).toBe('join');
  expect(member.beginHeartbeat([])).toMatchObject({ memberId: 'm1', memberEpoch: 0, topicPartitions: [] });
});

test('reading stops after a session without an answer, and an answer after a leave is ignored', () => {
  const member = joined();
  expect([member.mayRead(44_999), member.mayRead(45_000)]).toEqual([true, false]);
  const report = member.beginHeartbeat([]);
  expect(member.leave()).toBe('m1');
  member.answered(report, answer(2, 0), 0);
  member.comeBack();
  expect(member.next(reading()).kind).toBe('join');
  expect(member.beginHeartbeat([])).toMatchObject({ memberId: 'm2', memberEpoch: 0 });
});

test('partitions of a deleted topic give no right to a new one of the same name', () => {
  const member = joined();
  member.learnTopicIds(() => undefined);
  expect(member.next(reading(0, 1)).kind).toBe('rest');
  member.learnTopicIds(() => 'other');
  expect(member.next(reading(0, 1)).kind).toBe('revoke');
  expect(member.next(reading()).kind).toBe('rest');
});

test.each([
  [{ serverAssignor: 'range' }, /serverAssignor needs groupProtocol/],
  [{ groupProtocol: 'consumer', assignors: ['range'] }, /use serverAssignor/],
  [{ groupProtocol: 'consumer', sessionTimeoutMs: 6000 }, /group.consumer.session.timeout.ms/],
  [{ groupProtocol: 'consumer', serverAssignor: '' }, /must be a name/],
  [{ groupProtocol: 'new' }, /groupProtocol must be one of/],
])('the options %j are refused', (options, reason) => {
  expect(() => new Consumer({ bootstrap: '127.0.0.1:1', groupId: 'g', ...options })).toThrow(reason);
});
