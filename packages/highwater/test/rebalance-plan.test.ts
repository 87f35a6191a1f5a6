import fc from 'fast-check';
import { expect, test } from 'vitest';
import { planRebalance } from '../src/admin/rebalance-plan.ts';

const seeded = { seed: 20_260_214, numRuns: 150 };
const range = (length: number) => Array.from({ length }, (_, index) => index);
const sum = (numbers: number[]) => numbers.reduce((total, each) => total + each, 0);
const squares = (keys: unknown[]) => sum(keys.map((key) => keys.filter((other) => other === key).length));

const clusters = (maxBrokers: number, maxPartitions: number) =>
  fc
    .array(fc.constantFrom(null, 'a', 'a', 'b', 'b', 'c'), {
      minLength: 1,
      maxLength: maxBrokers,
      size: 'max',
    })
    .chain((racks) => {
      const replicas = fc.shuffledSubarray(range(racks.length), {
        minLength: 1,
        maxLength: Math.min(4, racks.length),
      });
      return fc.record({
        brokers: fc.constant(racks.map((rack, id) => ({ id, rack }))),
        layout: fc.array(replicas, { maxLength: maxPartitions, size: 'max' }),
      });
    });

function plan(layout: number[][], brokers, topicOf = (index: number) => `t${index % 3}`) {
  const partitions = layout.map((replicas, partition) => ({
    topic: topicOf(partition),
    partition,
    replicas,
  }));
  const moves = planRebalance(partitions, brokers);
  const after = [...layout];
  for (const { partition, replicas } of moves) after[partition] = [...replicas];
  return { moves, after };
}

/** The lowest score of any way to take one option for each partition. Scores are compared part by part. */
function bestScore<T>(options: T[][], score: (chosen: T[]) => number[], chosen: T[] = []): number[] {
  if (chosen.length === options.length) return score(chosen);
  return options[chosen.length]
    .map((option) => bestScore(options, score, [...chosen, option]))
    .reduce((a, b) => ((a.map((part, at) => part - b[at]).find((gap) => gap !== 0) ?? 0) <= 0 ? a : b));
}

const subsets = (ids: number[], size: number): number[][] =>
  size === 0
    ? [[]]
    : ids.flatMap((id, at) => subsets(ids.slice(at + 1), size - 1).map((rest) => [id, ...rest]));

test('no layout is better on racks, then evenness, then copies; nor on leaders, given those replicas', () => {
  const property = fc.property(clusters(5, 4), ({ brokers, layout }) => {
    const { after } = plan(layout, brokers);
    const replicaScore = (chosen: number[][]) => [
      sum(chosen.map((replicas) => squares(replicas.map((id) => brokers[id].rack ?? id)))),
      squares(chosen.flat()),
      sum(chosen.map((replicas, at) => replicas.filter((id) => !layout[at].includes(id)).length)),
    ];
    const options = layout.map(({ length }) => subsets(range(brokers.length), length));
    expect(replicaScore(after)).toEqual(bestScore(options, replicaScore));
    const leaderScore = (leaders: number[]) => [
      squares(leaders),
      leaders.filter((id, at) => id !== layout[at][0]).length,
    ];
    expect(leaderScore(after.map(([first]) => first))).toEqual(bestScore(after, leaderScore));
  });
  fc.assert(property, seeded);
});

test('partitions keep their number of replicas, a second plan is empty, and an interrupted plan costs nothing', () => {
  const property = fc.property(clusters(8, 30), fc.nat(30), ({ brokers, layout }, doneCount) => {
    const { moves, after } = plan(layout, brokers);
    expect(after.map((replicas) => new Set(replicas).size)).toEqual(layout.map(({ length }) => length));
    expect(plan(after, brokers).moves).toEqual([]);

    const copies = (some) =>
      sum(some.map(({ from, replicas }) => replicas.filter((id) => !from.includes(id)).length));
    const halfway = layout.map((replicas, at) => (at < doneCount ? after[at] : replicas));
    expect(copies(plan(halfway, brokers).moves)).toBe(
      copies(moves.filter(({ partition }) => partition >= doneCount)),
    );
  });
  fc.assert(property, seeded);
});

test('a new broker gets its share of each topic, not all of one', () => {
  const layout = range(72).map((at) => range(3).map((place) => (at + place) % 3));
  const brokers = range(4).map((id) => ({ id, rack: null }));
  const { after } = plan(layout, brokers, (at) => (at < 60 ? 'offsets' : 'orders'));
  const loads = (ids: number[]) => range(4).map((id) => ids.filter((held) => held === id).length);
  expect(loads(after.flat())).toEqual([54, 54, 54, 54]);
  expect(loads(after.slice(60).flat())).toEqual([9, 9, 9, 9]);
  expect(loads(after.slice(60).map(([first]) => first))).toEqual([3, 3, 3, 3]);
});
