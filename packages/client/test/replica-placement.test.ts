import fc from 'fast-check';
import { expect, test } from 'vitest';
import { placeReplicas } from '../src/admin/replica-placement.ts';

const seeded = { seed: 20_260_131, numRuns: 1000 };
const brokersIn = (racks: (string | null)[]) => racks.map((rack, id) => ({ id, rack }));
const inSync = (replicas: number[]) => ({ replicas, isr: replicas });
const range = (length: number) => Array.from({ length }, (_, index) => index);
const loadsOf = (placed: number[][], brokerCount: number) =>
  range(brokerCount).map((id) => placed.flat().filter((held) => held === id).length);

/** Each partition starts one broker further on, and every broker has the same load. */
const evenTopic = fc.integer({ min: 1, max: 9 }).chain((brokerCount) => {
  const upToAll = fc.integer({ min: 1, max: brokerCount });
  return fc.tuple(fc.integer({ min: 1, max: 4 }), upToAll, upToAll).map(([laps, before, after]) => ({
    brokerCount,
    after,
    partitions: range(laps * brokerCount).map((p) => inSync(range(before).map((r) => (p + r) % brokerCount))),
  }));
});

test('an even topic stays even, keeps its leaders, and copies no more than it must', () => {
  fc.assert(
    fc.property(evenTopic, fc.array(fc.nat(8)), ({ brokerCount, after, partitions }, elsewhere) => {
      const placed = placeReplicas(partitions, after, brokersIn(Array(brokerCount).fill(null)), elsewhere);
      expect(new Set(loadsOf(placed, brokerCount)).size).toBe(1);
      for (const [index, { replicas }] of partitions.entries()) {
        expect([placed[index].length, new Set(placed[index]).size]).toEqual([after, after]);
        expect(placed[index][0]).toBe(replicas[0]);
        expect(new Set([...replicas, ...placed[index]]).size).toBe(Math.max(after, replicas.length));
      }
    }),
    seeded,
  );
});

test('a partition ends on as many racks as it can', () => {
  const racks = fc.array(fc.constantFrom('a', 'b', 'c', 'd'), { minLength: 9, maxLength: 9 });
  fc.assert(
    fc.property(evenTopic, racks, ({ brokerCount, after, partitions }, rackOf) => {
      const placed = placeReplicas(partitions, after, brokersIn(rackOf.slice(0, brokerCount)), []);
      const rackCount = (ids: number[]) => new Set(ids.map((id) => rackOf[id])).size;
      for (const [index, { replicas }] of partitions.entries()) {
        const most =
          after < replicas.length
            ? Math.min(after, rackCount(replicas))
            : Math.min(rackCount(replicas) + after - replicas.length, rackCount(range(brokerCount)));
        expect(rackCount(placed[index])).toBe(most);
      }
    }),
    seeded,
  );
});

test('a lagging replica is dropped first, even as the preferred leader or alone on its rack', () => {
  const brokers = brokersIn(['a', 'b', 'b']);
  expect(placeReplicas([{ replicas: [0, 1, 2], isr: [2, 1] }], 2, brokers, [])).toEqual([[1, 2]]);
  expect(placeReplicas([{ replicas: [1, 0, 2], isr: [1, 2] }], 2, brokers, [])).toEqual([[1, 2]]);
});

test('other topics break a tie', () => {
  expect(placeReplicas([inSync([0])], 2, brokersIn([null, null, null]), [1, 1, 2])).toEqual([[0, 2]]);
});

test('too few brokers is an error, not a short list', () => {
  expect(() => placeReplicas([inSync([0])], 3, brokersIn([null, null]), [])).toThrow(/Too few brokers/);
});
