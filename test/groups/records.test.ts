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

test.each([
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
