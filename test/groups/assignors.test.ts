import fc from 'fast-check';
import { expect, test } from 'vitest';
import { eachPartition } from '../../services/broker/src/groups/assignors/partition-map.ts';
import { assignRanges } from '../../services/broker/src/groups/assignors/range.ts';
import { assignUniformly } from '../../services/broker/src/groups/assignors/uniform.ts';

/** Partition counts by topic, and topics by member. Returns each member's target. */
function assign(assignor, counts: Record<string, number>, wishes: Record<string, string[]>, previous = {}) {
  const subscriptions = new Map();
  for (const [memberId, names] of Object.entries(wishes)) {
    const topics = names.map((topicId) => ({ topicId, partitionCount: counts[topicId] }));
    const subscription = subscriptions.get(names.join()) ?? { topics, members: [] };
    subscription.members.push({ memberId, instanceId: null, previous: previous[memberId] ?? [] });
    subscriptions.set(names.join(), subscription);
  }
  const targets = [...assignor([...subscriptions.values()])].map(([{ memberId }, target]) => [
    memberId,
    target,
  ]);
  return {
    ...Object.fromEntries(Object.keys(wishes).map((memberId) => [memberId, []])),
    ...Object.fromEntries(targets),
  };
}

const named = (target) => [...eachPartition(target)].map((partition) => partition.join(''));
const TOPICS = ['a', 'b', 'c', 'd'];
const anyCounts = fc.record(
  Object.fromEntries(TOPICS.map((name) => [name, fc.integer({ min: 1, max: 12 })])),
);
const anyWishes = fc.dictionary(fc.constantFrom(...'mnopqrs'), fc.subarray(TOPICS));

test.each([
  ['uniform', assignUniformly],
  ['range', assignRanges],
])('%s gives each partition to one subscriber, and leaves its own result as it is', (_, assignor) => {
  const property = fc.property(
    anyCounts,
    anyWishes,
    anyCounts,
    anyWishes,
    (oldCounts, oldWishes, counts, wishes) => {
      const targets = assign(assignor, counts, wishes, assign(assignor, oldCounts, oldWishes));
      const wanted = [...new Set(Object.values(wishes).flat())];
      const all = wanted.flatMap((name) =>
        Array.from({ length: counts[name] }, (_, index) => `${name}${index}`),
      );
      expect(Object.values(targets).flatMap(named).sort()).toEqual(all.sort());
      for (const [memberId, target] of Object.entries(targets))
        for (const { topicId } of target) expect(wishes[memberId]).toContain(topicId);
      const reordered = Object.fromEntries(Object.entries(wishes).reverse());
      expect(assign(assignor, counts, reordered, targets)).toEqual(targets);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('uniform leaves no partition with a member that has two more than another subscriber', () => {
  const property = fc.property(anyCounts, anyWishes, anyWishes, (counts, oldWishes, wishes) => {
    const targets = assign(assignUniformly, counts, wishes, assign(assignUniformly, counts, oldWishes));
    for (const target of Object.values(targets)) {
      for (const [otherId, names] of Object.entries(wishes)) {
        if (target.some(({ topicId }) => names.includes(topicId)))
          expect(named(target).length).toBeLessThan(named(targets[otherId]).length + 2);
      }
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('uniform moves only the partitions that a new member gets, or that one who left had', () => {
  const counts = { a: 2_000, b: 3_000 };
  const everyone = (length: number) =>
    Object.fromEntries(Array.from({ length }, (_, index) => [`m${index}`, ['a', 'b']]));
  const before = assign(assignUniformly, counts, everyone(300));
  const movedCount = (targets) =>
    Object.keys(targets).flatMap((id) =>
      named(targets[id]).filter((each) => !named(before[id] ?? []).includes(each)),
    ).length;
  expect(movedCount(assign(assignUniformly, counts, everyone(301), before))).toBe(16);
  expect(movedCount(assign(assignUniformly, counts, everyone(299), before))).toBe(named(before.m299).length);
});

test('uniform gives a new member a part of each topic', () => {
  const counts = { a: 4, b: 4 };
  const before = assign(assignUniformly, counts, { m: ['a', 'b'] });
  const { n } = assign(assignUniformly, counts, { m: ['a', 'b'], n: ['a', 'b'] }, before);
  expect(named(n)).toEqual(['a1', 'a3', 'b1', 'b3']);
});

test('range gives a member the same run of each topic', () => {
  const targets = assign(assignRanges, { a: 5, b: 5 }, { n: ['a', 'b'], m: ['a', 'b'] });
  expect([targets.m, targets.n].map(named)).toEqual([
    ['a0', 'a1', 'a2', 'b0', 'b1', 'b2'],
    ['a3', 'a4', 'b3', 'b4'],
  ]);
});
