/** The entries of the metadata log, and the records of `__consumer_offsets`. */
import { deepEqual } from 'node:assert/strict';
import { decodeItem, makeSnapshot, MetadataFormatError } from '@highwater/metadata';
import { DecodeError } from '@highwater/protocol';
import fc from 'fast-check';
import { anyChange, history, id } from '../../../packages/metadata/test/fixtures.ts';
import { decodeRecord, encodeRecord, type GroupRecord } from '../../../services/broker/src/groups/records.ts';
import { mutate } from '../mutate.ts';
import { type Attempt, parsed, REFUSED } from '../target.ts';

export function metadataItems(): Attempt {
  const entries = history(fc.sample(anyChange, { seed: 1, numRuns: 40 }));
  const samples = [...entries, ...entries.map(({ position, change }) => makeSnapshot(position, change))];
  return (dice) => {
    const item = parsed(
      () => decodeItem(mutate(dice, dice.pick(samples).bytes)),
      DecodeError,
      MetadataFormatError,
    );
    if (item === REFUSED) return false;
    deepEqual(makeSnapshot(item.position, item.change).change, item.change);
    return true;
  };
}

const member = {
  memberId: 'm-1',
  groupInstanceId: null,
  clientId: 'client',
  clientHost: '/127.0.0.1',
  rebalanceTimeoutMs: 300_000,
  sessionTimeoutMs: 45_000,
  subscription: Buffer.from('subscription'),
  assignment: Buffer.from('assignment'),
};
const group = { protocolType: 'consumer', generationId: 3, protocolName: 'range', leaderId: 'm-1' };
const offset = { offset: 2 ** 40, leaderEpoch: 4, metadata: 'note', commitTimestampMs: 1e12 };
const place = { kind: 'offset', groupId: 'billing', topic: 'orders', partition: 2 } as const;

const soundGroupRecords: GroupRecord[] = [
  {
    kind: 'group',
    groupId: 'billing',
    value: { ...group, stateTimestampMs: 1e12, members: [member, member] },
  },
  { kind: 'group', groupId: 'billing', value: null },
  { ...place, value: { ...offset, topicId: id(1), expireTimestampMs: 2e12, revision: id(2) } },
  { ...place, value: null },
];

export function groupRecords(): Attempt {
  const samples = soundGroupRecords.map(encodeRecord);
  return (dice) => {
    const { key, value } = dice.pick(samples);
    const damaged =
      value && dice.chance(0.7) ? { key, value: mutate(dice, value) } : { key: mutate(dice, key), value };
    const record = parsed(() => decodeRecord(damaged.key, damaged.value), DecodeError);
    if (record === REFUSED) return false;
    const again = encodeRecord(record);
    deepEqual(decodeRecord(again.key, again.value), record);
    return true;
  };
}
