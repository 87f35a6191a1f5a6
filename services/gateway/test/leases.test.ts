import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Leases, ANY_NON_WAITING_POLL } from '../src/v1/groups/leases.ts';
import { MAX_UNACKNOWLEDGED_LEASES } from '../src/v1/groups/limits.ts';
import { decodeReceipt, encodeReceipt } from '../src/v1/groups/receipt.ts';
import { deliveryCountOf, Retries } from '../src/v1/groups/retries.ts';
import { seeded } from './support.ts';

const candidates = (topic, count) =>
  Array.from({ length: count }, (_, partition) => ({ topic, topicId: topic, partition, offset: 1, lag: 1 }));

/** A group's state, which passes through its stored form at every step. */
class Scene {
  text = undefined;
  nowMs = 0;
  #tokens = 0;

  change(decide) {
    const leases = new Leases(this.text, this.nowMs, 'era');
    const result = decide(leases);
    this.text = leases.toText();
    return result;
  }

  /** `deliveredCount` stands for a page that fills up before every reserved partition is read. */
  poll(ready, { maxPartitions = 100, deliveredCount = 100, waiterId = 'me', fits = () => true } = {}) {
    const identity = { token: `token-${this.#tokens++}`, waiterId };
    const reserved = this.change((leases) =>
      leases.reserve(ready, { leaseMs: 1000, limit: 100, maxPartitions }, identity),
    );
    if (reserved === undefined) return undefined;
    const deliveries = reserved.chosen
      .slice(0, deliveredCount)
      .filter(fits)
      .map((each) => ({ ...each, startOffset: 0, endOffset: 1 }));
    const pages = deliveries.map((delivery) => ({ delivery, records: [{ offset: 0 }] }));
    this.change((leases) => leases.deliver(reserved.receipt, pages, 1000));
    return { receipt: reserved.receipt, names: deliveries.map(({ topic, partition }) => topic + partition) };
  }
}

test('no partition has two leases, and every receipt is answered as a list of all endings would', () => {
  const step = fc.tuple(fc.constantFrom('poll', 'ack', 'release', 'wait'), fc.nat(20));
  fc.assert(
    fc.property(fc.array(step, { maxLength: 60, size: 'max' }), (steps) => {
      const scene = new Scene();
      const known = [];
      for (const [action, n] of steps) {
        const picked = known[n % known.length];
        if (action === 'wait') scene.nowMs += 100 * n;
        else if (action === 'poll') {
          const polled = scene.poll(candidates('t', 4), { maxPartitions: 1 + (n % 3) });
          for (const old of known.filter(
            ({ names, is }) => is === 'held' && names.some((name) => polled?.names.includes(name)),
          )) {
            expect(old.untilMs).toBeLessThanOrEqual(scene.nowMs);
            old.is = 'lost';
          }
          if (polled) known.push({ ...polled, is: 'held', untilMs: scene.nowMs + 1000 });
        } else if (picked?.is === 'held') {
          picked.is = action === 'ack' ? 'acknowledged' : 'released';
          scene.change((leases) =>
            action === 'ack'
              ? leases.acknowledge(picked.receipt, [])
              : leases.end(picked.receipt, 'released'),
          );
        }
      }
      const found = scene.change((leases) => known.map(({ receipt }) => leases.find(receipt)));
      expect(found.map((each) => (typeof each === 'string' ? each : 'held'))).toEqual(
        known.map(({ is }) => is),
      );
    }),
    { ...seeded, numRuns: 200 },
  );
});

test('no partition starves, however few of the reserved ones each page reaches', () => {
  fc.assert(
    fc.property(
      fc.integer({ min: 1, max: 5 }),
      fc.integer({ min: 1, max: 5 }),
      fc.integer({ min: 1, max: 9 }),
      (a, b, deliveredCount) => {
        const scene = new Scene();
        const ready = [...candidates('a', a), ...candidates('b', b)];
        const served = new Set();
        for (let round = 0; round < 2 * Math.max(a, b); round++) {
          const { receipt, names } = scene.poll(ready, { deliveredCount });
          for (const name of names) served.add(name);
          scene.change((leases) => leases.acknowledge(receipt, []));
        }
        expect(served.size).toBe(a + b);
      },
    ),
    { ...seeded, numRuns: 200 },
  );
});

test('a partition that finds room only when it comes first gets to come first', () => {
  const scene = new Scene();
  const served = [];
  for (let round = 0; round < 2; round++) {
    const fits = ({ partition }, index) => partition !== 1 || index === 0;
    const { receipt, names } = scene.poll(candidates('t', 3), { fits });
    served.push(names);
    scene.change((leases) => leases.acknowledge(receipt, []));
  }
  expect(served).toEqual([
    ['t0', 't2'],
    ['t1', 't2', 't0'],
  ]);
});

test('a worker that never waits is left a share by another that never does', () => {
  const scene = new Scene();
  scene.change((leases) => leases.wait(ANY_NON_WAITING_POLL, 500));
  expect(scene.poll(candidates('t', 4), { waiterId: ANY_NON_WAITING_POLL }).names).toEqual(['t0', 't1']);
});

test('waiting workers split a burst evenly, and one that has gone stops counting', () => {
  const scene = new Scene();
  scene.change((leases) => ['x', 'y'].forEach((id) => leases.wait(id, 500)));
  expect(scene.poll(candidates('t', 6)).names).toEqual(['t0', 't1']);
  scene.nowMs = 500;
  expect(scene.poll(candidates('t', 6)).names).toEqual(['t2', 't3', 't4']);
});

test('a lost receipt stays lost when it is forgotten, or when the state goes back in time', () => {
  const scene = new Scene();
  const ready = candidates('t', 1);
  const first = scene.poll(ready);
  const snapshot = scene.text;
  const receipts = Array.from({ length: MAX_UNACKNOWLEDGED_LEASES + 2 }, () => {
    scene.nowMs += 1000;
    return scene.poll(ready).receipt;
  });
  expect(scene.change((leases) => leases.find(first.receipt))).toBe('lost');
  scene.text = snapshot;
  expect(scene.poll(ready).receipt.serial).toBe(receipts[0].serial);
  expect(scene.change((leases) => [leases.find(receipts[0]), leases.find(receipts[1])])).toEqual([
    'lost',
    'lost',
  ]);
});

test('a worker that gives up at a count of 3 gives up on the bad records alone, wherever they are', () => {
  const count = 500;
  fc.assert(
    fc.property(fc.uniqueArray(fc.nat(count - 1), { maxLength: 6 }), (bad) => {
      const retries = new Retries({ counts: [] });
      const dead = [];
      const deliveries = Array(count).fill(0);
      for (let offset = 0; offset < count;) {
        const endOffset = Math.min(count, offset + (retries.batchSizeAt('p', offset) ?? count));
        const batch = Array.from({ length: endOffset - offset }, (_, index) => offset + index);
        const isAlone = batch.length === 1;
        const counts = batch.map((each) => deliveryCountOf(retries.countsOf('p'), each, isAlone));
        expect(counts.map((each) => each === 1)).toEqual(batch.map((each) => ++deliveries[each] === 1));
        const streak = retries.deliver('p', { firstRecordOffset: offset, endOffset, isAlone });
        dead.push(...batch.filter((_, index) => counts[index] > 2));
        if (batch.some((each) => bad.includes(each) && !dead.includes(each))) continue;
        retries.acknowledge('p', (offset = endOffset), streak + batch.length);
      }
      expect(dead).toEqual(bad.toSorted((a, b) => a - b));
      for (const each of bad) expect(deliveries[each]).toBeLessThanOrEqual(5);
      expect(retries.toStored()).toEqual({ counts: [], streaks: [] });
    }),
    { ...seeded, numRuns: 50 },
  );
});

test('a count that was stored for a whole batch is not held against its records', () => {
  const retries = new Retries({ counts: [['p', [[100, 7]]]] });
  expect([retries.batchSizeAt('p', 0), deliveryCountOf(retries.countsOf('p'), 0, true)]).toEqual([1, 2]);
});

test('a receipt keeps its format, and nothing near it is taken for one', () => {
  const receipt = { era: 'AAECAwQFBgcICQoLDA0ODw', serial: 258, token: 'EBESExQVFhcYGRobHB0eHw' };
  const text = 'AQABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fAAAAAAEC';
  expect([encodeReceipt(receipt), decodeReceipt(text)]).toEqual([text, receipt]);
  for (const near of ['', text.slice(1), `${text} `, `AA${text.slice(2)}`])
    expect(() => decodeReceipt(near)).toThrow(/not a receipt/);
  expect(() => decodeReceipt(`Ag${text.slice(2)}`)).toThrow(/has format version 2/);
});

test('leases of a later format are refused by name', () => {
  const text = new Leases(undefined, 0, 'era').toText();
  expect(text).toMatch(/^1\{/);
  expect(() => new Leases(`2${text.slice(1)}`, 0, '')).toThrow(/have format version 2/);
});
