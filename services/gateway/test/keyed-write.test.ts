import { KafkaError, type ProducerRecord } from '@highwater/client';
import { describe, expect, test } from 'vitest';
import { type KeyedWorld, KeyedWrite } from '../src/v1/idempotency/keyed-write.ts';
import type { RecordMetadata } from '../src/v1/idempotency/outcome.ts';
import { Problem } from '../src/problem.ts';
import { StoreUnavailable } from '../src/store/backend.ts';
import { ModelWorld } from './keyed-world.ts';

const SEEDS = Number(process.env.KEYED_SEEDS ?? 150);
const LIFETIME_MS = 60_000;

interface Job {
  readonly key: string;
  readonly body: string;
  readonly records: ProducerRecord[];
  readonly answers: (RecordMetadata[] | Problem)[];
}

function jobOf(key: string, recordCount: number, body = key): Job {
  const records = Array.from({ length: recordCount }, (_, i) => ({
    key: i % 3 === 0 ? null : `${key}/${i}`,
    value: `${body}.${i}`,
  }));
  return { key, body, records, answers: [] };
}

/** The topic's terms differ each time that they are asked for, and a batch holds one to four records. */
async function send(world: ModelWorld, gateway: KeyedWorld, job: Job): Promise<RecordMetadata[] | Problem> {
  const admit = () => {
    const partitionCount = world.dice.int(1, 4);
    const keylessPartition = world.dice.int(0, partitionCount - 1);
    const terms = { partitionCount, keylessPartition, maxBatchBytes: world.dice.int(70, 200) };
    return { terms, lifetimeMs: LIFETIME_MS };
  };
  const request = { entryName: job.key, fingerprint: job.body, records: job.records, timeoutMs: 1000, admit };
  const answer = await new KeyedWrite(gateway, request).run().catch((error: unknown) => {
    if (error instanceof Problem) return error;
    throw error;
  });
  job.answers.push(answer);
  return answer;
}

/** Sends each job several times, to gateways that are killed and replaced, and then once more in peace. */
async function storm(world: ModelWorld, jobs: Job[], disturb = () => {}): Promise<void> {
  const { dice } = world;
  const gateways = [world.startGateway(), world.startGateway()];
  const sends = jobs.flatMap((job, index) =>
    Array.from({ length: dice.int(1, 5) }, () => ({ job, rank: index + dice.random() * 2 })),
  );
  sends.sort((a, b) => b.rank - a.rank);
  world.faultRate = dice.pick([0, 0.02, 0.15]);
  const eagerness = dice.pick([0.02, 0.1, 0.5]);
  while ((await world.step()) || sends.length > 0) {
    const next = dice.chance(eagerness) ? sends.pop() : undefined;
    if (next !== undefined) void send(world, dice.pick(gateways), next.job);
    if (dice.chance(0.01)) gateways.splice(dice.int(0, 1), 1, world.startGateway())[0].kill();
    if (dice.chance(0.2)) dice.pick(world.partitions).forgetOlderBatches();
    disturb();
  }
  world.faultRate = world.refusalRate = 0;
  for (const job of jobs) await world.finish(send(world, dice.pick(gateways), job));
}

const jobsFor = ({ dice }: ModelWorld) =>
  Array.from({ length: 5 }, (_, index) => jobOf(`k${index}`, dice.pick([1, 1, 4, 25])));
const successesOf = ({ answers }: Job) => answers.filter((answer) => Array.isArray(answer));
const statusesOf = (jobs: Job[]) =>
  jobs.flatMap(({ answers }) => answers.map((answer) => (answer instanceof Problem ? answer.status : 200)));
const copiesOf = (world: ModelWorld, { body }: Job) =>
  world.partitions.flatMap(({ values }) => values.filter((value) => value.startsWith(`${body}.`)));

/** Wherever an answer gives an offset, in a 200 or a 424, that very record is there. */
function expectTruthful(world: ModelWorld, job: Job): void {
  for (const answer of job.answers) {
    const places = answer instanceof Problem ? ((answer.toJSON().records ?? []) as RecordMetadata[]) : answer;
    const found = places.map(({ partition, offset }, index) =>
      offset === undefined && answer instanceof Problem
        ? job.records[index].value
        : world.partitions[partition].values[offset ?? -1],
    );
    if (found.length > 0 || Array.isArray(answer))
      expect(found).toEqual(job.records.map(({ value }) => value));
  }
}

function expectStoredOnce(world: ModelWorld, job: Job): void {
  expectTruthful(world, job);
  expect(job.answers.at(-1)).toBeInstanceOf(Array);
  expect(copiesOf(world, job)).toHaveLength(job.records.length);
  const places = job.answers.at(-1) as RecordMetadata[];
  for (const partition of world.partitions.keys()) {
    const offsets = places.filter((place) => place.partition === partition).map(({ offset }) => offset ?? -1);
    expect(offsets).toEqual(offsets.toSorted((a, b) => a - b));
  }
}

/** Returns every status that was answered, to show what the seeds reached. */
async function eachSeed(scenario: (world: ModelWorld) => Promise<Job[]>): Promise<number[]> {
  const statuses = new Set<number>();
  for (let seed = 1; seed <= SEEDS; seed++) {
    const jobs = await scenario(new ModelWorld(seed)).catch((cause: unknown) => {
      throw new Error(`Seed ${seed} failed: ${String(cause)}`, { cause });
    });
    for (const status of statusesOf(jobs)) statuses.add(status);
  }
  return [...statuses].sort();
}

describe('in seeded interleavings', { timeout: 60_000 + SEEDS * 100 }, () => {
  test('kills, pauses, and lost or late messages store each record once, and never need a 424', async () => {
    const statuses = await eachSeed(async (world) => {
      const jobs = jobsFor(world);
      await storm(world, jobs);
      for (const job of jobs) expectStoredOnce(world, job);
      return jobs;
    });
    expect(statuses).toEqual([200, 503]);
  });

  test('refused batches leave no gap and no second copy', async () => {
    const statuses = await eachSeed(async (world) => {
      const jobs = jobsFor(world);
      world.refusalRate = 0.2;
      await storm(world, jobs);
      for (const job of jobs) expectStoredOnce(world, job);
      return jobs;
    });
    expect(statuses).toEqual([200, 413, 424, 503]);
  });

  test('of two bodies with one key, one is stored and the other not at all', async () => {
    const statuses = await eachSeed(async (world) => {
      const rivals = [jobOf('k', 6, 'a'), jobOf('k', 6, 'b')];
      await storm(world, rivals);
      const [loser, winner] = rivals.sort((a, b) => successesOf(a).length - successesOf(b).length);
      expectStoredOnce(world, winner);
      expect([successesOf(loser), copiesOf(world, loser)]).toEqual([[], []]);
      return rivals;
    });
    expect(statuses).toEqual([200, 422, 503]);
  });

  test('no answer is false when the store is emptied or rolled back, or brokers forget producers', async () => {
    const statuses = await eachSeed(async (world) => {
      const jobs = jobsFor(world);
      const backups = [new Map(world.entries)];
      await storm(world, jobs, () => {
        if (world.dice.chance(0.05)) backups.push(new Map(world.entries));
        if (world.dice.chance(0.02)) world.entries = new Map(world.dice.pick(backups));
        if (world.dice.chance(0.01)) world.dice.pick(world.partitions).forgetProducers();
      });
      for (const job of jobs) expectTruthful(world, job);
      return jobs;
    });
    expect(statuses).toEqual(expect.arrayContaining([200, 424, 503]));
  });
});

test('requests that follow each other use one producer id, until its epochs run out', async () => {
  const world = new ModelWorld(1);
  const gateway = world.startGateway();
  for (const job of jobsFor(world)) await world.finish(send(world, gateway, job));
  expect(world.producerIdCount).toBe(1);
  for (let epoch = 5; epoch < 2 ** 15; epoch++) gateway.ids.giveBack(await gateway.ids.take());
  expect(await gateway.ids.take()).toMatchObject({ producerId: 2, producerEpoch: 0 });
});

test('a store that fails after the last batch costs no 200, and the repeat gets the same offsets', async () => {
  const world = new ModelWorld(1);
  const gateway = world.startGateway();
  const job = jobOf('k', 1);
  const swap: KeyedWorld['store']['swap'] = (...args) =>
    world.entries.size === 0 ? gateway.store.swap(...args) : Promise.reject(new StoreUnavailable('Down'));
  await world.finish(send(world, { ...gateway, store: { ...gateway.store, swap } }, job));
  for (let other = 0; other < 20; other++) await world.finish(send(world, gateway, jobOf(`o${other}`, 4)));
  await world.finish(send(world, gateway, job));
  expect(statusesOf([job])).toEqual([200, 200]);
  expectStoredOnce(world, job);
});

test.each(['sending', 'saving its plan'])(
  'a refused request keeps its key if a repeat came while it was %s',
  async (moment) => {
    const world = new ModelWorld(1);
    const gateway = world.startGateway();
    const job = jobOf('k', 1);
    const storeUnheard: KeyedWorld['send'] = async (...args) => {
      await gateway.send(...args);
      return [{ status: 'unknown', error: new KafkaError('TIMED_OUT', 'No answer', { retriable: true }) }];
    };
    const repeat = () => send(world, { ...gateway, send: storeUnheard }, job);
    const refuse: KeyedWorld['send'] = async () => {
      if (moment === 'sending') await repeat();
      return [{ status: 'failed', error: new KafkaError('MESSAGE_TOO_LARGE', 'Too large') }];
    };
    const swap: KeyedWorld['store']['swap'] = async (...args) => {
      const written = await gateway.store.swap(...args);
      if (moment === 'sending' || job.answers.length > 0) return written;
      await repeat();
      return gateway.store.swap(...args);
    };
    await world.finish(send(world, { ...gateway, store: { ...gateway.store, swap }, send: refuse }, job));
    await world.finish(send(world, gateway, job));
    expect(statusesOf([job])).toEqual([503, 424, 200]);
    expectStoredOnce(world, job);
  },
);

test('an entry that was saved for other batches is a fault, not an answer', async () => {
  const world = new ModelWorld(1);
  const gateway = world.startGateway();
  await world.finish(send(world, gateway, jobOf('k', 25)));
  await expect(world.finish(send(world, gateway, jobOf('k', 1)))).rejects.toThrow(/does not fit/);
});

test.each([
  [1000, 503],
  [LIFETIME_MS, 424],
])('a request that is held up for %i ms sends no more, and answers %i', async (delayMs, status) => {
  const world = new ModelWorld(1);
  const gateway = world.startGateway();
  let roundCount = 0;
  const slowSend: KeyedWorld['send'] = (...args) => {
    roundCount++;
    world.nowMs += delayMs;
    return gateway.send(...args);
  };
  const answer = await world.finish(send(world, { ...gateway, send: slowSend }, jobOf('k', 25)));
  expect([answer, roundCount]).toMatchObject([{ status }, 1]);
});
