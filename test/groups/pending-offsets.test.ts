/** Every order of two transactions, a plain commit and a deletion on one partition, with and without compaction. */
import { expect, test } from 'vitest';
import { groupStateMachine as machine } from '../../services/broker/src/groups/state-machine.ts';

type Entry = { producerId: number; offset: number | null } | { producerId: number; isCommit: boolean };
type Log = (Entry & { logOffset: number })[];

function* interleavings(lists: Entry[][]): Generator<Entry[]> {
  if (lists.every((list) => list.length === 0)) yield [];
  for (const list of lists.filter(({ length }) => length > 0)) {
    for (const rest of interleavings(lists.map((each) => (each === list ? list.slice(1) : each))))
      yield [list[0], ...rest];
  }
}

function replayed(log: Log) {
  const durable = machine.emptyState();
  for (const entry of log) {
    if ('isCommit' in entry) {
      machine.replayMarker(durable, { ...entry, producerEpoch: 0, coordinatorEpoch: 0 });
      continue;
    }
    const value = entry.offset === null ? null : { offset: entry.offset, metadata: '' };
    const record = { kind: 'offset', groupId: 'g', topic: 't', partition: 0, value };
    machine.replay(durable, record, entry.logOffset, entry.producerId);
  }
  return durable;
}

/** The plain records and those of committed transactions. */
function counted(log: Log): Log {
  const isCommitted = ({ producerId }) => log.some((each) => each.producerId === producerId && each.isCommit);
  return log.filter((entry) => 'offset' in entry && (entry.producerId < 0 || isCommitted(entry)));
}

test.each([
  [true, true],
  [true, false],
  [false, false],
])('the last record that counts wins, if one transaction commits: %s, and the other: %s', (first, second) => {
  const writers = [
    [
      { producerId: 1, offset: 10 },
      { producerId: 1, offset: 11 },
      { producerId: 1, isCommit: first },
    ],
    [
      { producerId: 2, offset: 20 },
      { producerId: 2, isCommit: second },
    ],
    [{ producerId: -1, offset: 30 }],
    [{ producerId: -1, offset: null }],
  ];
  for (const entries of interleavings(writers)) {
    const log = entries.map((entry, logOffset) => ({ ...entry, logOffset }));
    for (let length = 0; length <= log.length; length++) {
      const start = log.slice(0, length);
      const winner = counted(log.slice(0, length)).at(-1);
      const offsetIn = (each: Log) => replayed(each).offsets.get('g')?.get('t')?.get(0)?.offset ?? null;
      expect(offsetIn(start)).toBe(winner?.offset ?? null);

      const kept = counted(log).findLast(({ logOffset }) => logOffset < length);
      const compacted = log.filter(
        (entry) => entry.logOffset >= length || 'isCommit' in entry || entry === kept,
      );
      expect(offsetIn(compacted)).toBe(offsetIn(log));
    }
    expect(replayed(log)).toMatchObject({ pending: { size: 0 }, transactions: { size: 0 } });
  }
});
