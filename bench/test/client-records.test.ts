import { expect, test } from 'vitest';
import { CallRecords, RecordCheck } from '../client/records.ts';

const call = new CallRecords(1000);
const sent = [0, 1000].flatMap((firstSequence) => {
  call.numberFrom(firstSequence);
  return call.records.map(({ value }) => Buffer.from(value));
});

function check(stored: Buffer[], sentCount = sent.length): void {
  const recordCheck = new RecordCheck(sentCount, true);
  for (const value of stored) recordCheck.add(0, value);
  recordCheck.end();
}

test('the client benchmark accepts exactly the records that were sent', () => {
  expect(() => check(sent)).not.toThrow();
  expect(() => check(sent.toSpliced(1500, 1))).toThrow('Record 1500 is lost');
  expect(() => check([...sent, sent[7]!])).toThrow('Record 7 is stored twice');
  expect(() => check(sent.toReversed())).toThrow('Record 1998 is out of order');
  expect(() => check(sent.with(3, Buffer.from(sent[3]!).fill(0, 90)))).toThrow(
    'Record 3 is stored with other',
  );
  expect(() => check(sent, 1999)).toThrow('Record 1999 was never sent');
});
