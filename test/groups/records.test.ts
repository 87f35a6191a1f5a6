/** The bytes are those of the first release, whose offsets topic must keep opening. */
import { expect, test } from 'vitest';
import { decodeRecord, encodeRecord, type GroupRecord } from '../../services/broker/src/groups/records.ts';

const OFFSET: GroupRecord = {
  kind: 'offset',
  groupId: 'g',
  topic: 't',
  partition: 3,
  value: {
    offset: 7,
    leaderEpoch: 2,
    metadata: 'm',
    commitTimestampMs: 1_000,
    topicId: 'AQEBAQEBAQEBAQEBAQEBAQ',
    expireTimestampMs: 2_000,
    revision: 'AgICAgICAgICAgICAgICAg',
  },
};

const GROUP: GroupRecord = {
  kind: 'group',
  groupId: 'g',
  value: {
    protocolType: 'consumer',
    generationId: 5,
    protocolName: 'range',
    leaderId: 'a',
    stateTimestampMs: 1_000,
    members: [
      {
        memberId: 'a',
        groupInstanceId: null,
        clientId: 'c',
        clientHost: '/h',
        rebalanceTimeoutMs: 20,
        sessionTimeoutMs: 10,
        subscription: Buffer.from([1]),
        assignment: Buffer.from([2]),
      },
    ],
  },
};

/** The bytes of these two were worked out by hand from Kafka's definitions. */
const CURRENT: GroupRecord = {
  ...{ kind: 'consumer', groupId: 'g', part: 'current', name: 'a' },
  value: {
    memberEpoch: 3,
    previousMemberEpoch: 2,
    state: 1,
    assigned: [{ topicId: 'AQEBAQEBAQEBAQEBAQEBAQ', partitions: [5], assignmentEpochs: [3] }],
    revoking: [],
  },
};

const MEMBER: GroupRecord = {
  ...{ kind: 'consumer', groupId: 'g', part: 'member', name: 'a' },
  value: {
    ...{ instanceId: null, rackId: null, clientId: 'c', clientHost: '/h', topicNames: ['t'], pattern: null },
    ...{ rebalanceTimeoutMs: 20, serverAssignor: null, hiddenTopics: [] },
    classic: { sessionTimeoutMs: 10, protocols: [{ name: 'r', metadata: Buffer.from([1]) }] },
  },
};

test.each([
  [
    CURRENT,
    '0008000167000161',
    '00000000000300000002010201010101010101010101010101010101020000000501000502000000030100',
  ],
  [MEMBER, '0005000167000161', '000000000263032f6802027400000000140001000c010000000a02027202010000'],
  [
    OFFSET,
    '000100016700017400000003',
    '0004000000000000000700000002026d00000000000003e803001001010101010101010101010101010101904e0800000000000007d0914e1002020202020202020202020202020202',
  ],
  [
    GROUP,
    '0002000167',
    '000409636f6e73756d6572000000050672616e6765026100000000000003e8020261000263032f68000000140000000a020102020000',
  ],
])('a record of kind $kind keeps its bytes, and so does its deletion', (record, keyHex, valueHex) => {
  const [key, value] = [Buffer.from(keyHex, 'hex'), Buffer.from(valueHex, 'hex')];
  expect(encodeRecord(record)).toEqual({ key, value });
  expect(decodeRecord(key, value)).toEqual(record);
  expect(encodeRecord({ ...record, value: null })).toEqual({ key, value: null });
  expect(decodeRecord(key, null)).toEqual({ ...record, value: null });
});

test('a loaded group keeps no more memory alive than its own bytes', () => {
  const { key, value } = encodeRecord(GROUP);
  const loaded = decodeRecord(key, value);
  const member = loaded.kind === 'group' ? loaded.value?.members[0] : undefined;
  expect(member?.assignment.buffer.byteLength).toBeLessThanOrEqual(value?.length ?? 0);
});
