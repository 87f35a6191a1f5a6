/** The coordinator runtime by itself, with a state machine that has nothing to do with groups. */
import { DecodeError, ErrorCode, Fetch } from '@highwater/protocol';
import { expect, test } from 'vitest';
import { resolveBrokerConfig } from '../../../services/broker/src/config.ts';
import { CoordinatorRuntime } from '../../../services/broker/src/coordinator/runtime.ts';
import { PendingReply } from '../../../services/broker/src/coordinator/state-machine.ts';
import { simulate } from '../index.ts';

const TOPIC = 'accounts';
const ACCOUNT_BYTES = 100;
const NOT_COORDINATOR = { errorCode: ErrorCode.NOT_COORDINATOR };

/** Balances are durable. Who waits for a deposit is soft. */
const bank = {
  emptyState: () => new Map(),
  replay(balances, { account, balance }) {
    if (balance < 0) throw new Error(`${account} is overdrawn`);
    balances.set(account, balance);
  },
  start: () => ({ waiting: new Map() }),
  encode: ({ account, balance }) => ({ key: Buffer.from(account), value: Buffer.from(String(balance)) }),
  decode(key, value) {
    if (!/^-?\d+$/.test(String(value))) throw new DecodeError('That is no balance');
    return { account: String(key), balance: Number(String(value)) };
  },
  keyOf: ({ account }) => account,
  sizeBytes: ({ durable }) => durable.size * ACCOUNT_BYTES,
};

const balanceOf = ({ durable }, account) => ({ reply: durable.get(account) ?? 0 });

function deposit({ durable, soft }, { account, amount }, { memory }) {
  if (!durable.has(account) && !memory.admit(ACCOUNT_BYTES, false)) return { reply: 'full' };
  const balance = (durable.get(account) ?? 0) + amount;
  soft.waiting.get(account)?.answer(balance);
  return { records: [{ account, balance }], reply: balance };
}

function transfer({ durable }, { from, to, amount }) {
  if (durable.get(from) < amount) return { reply: 'refused' };
  const records = [
    { account: from, balance: durable.get(from) - amount },
    { account: to, balance: (durable.get(to) ?? 0) + amount },
  ];
  return { records, reply: 'done' };
}

function awaitDeposit({ soft }, account) {
  const reply = new PendingReply();
  soft.waiting.set(account, reply);
  return { reply };
}

function later(_state, { delayMs, decide, request }, { setTimer, monotonicMs }) {
  setTimer('later', monotonicMs + delayMs, decide, request);
  return { reply: 'set' };
}

function crash({ soft }) {
  soft.waiting.set('half-done', new PendingReply());
  throw new Error('a bug');
}

async function setUp(sim) {
  const cluster = await sim.cluster();
  await cluster.createTopic(TOPIC, { settings: { 'cleanup.policy': 'compact', 'segment.bytes': '1024' } });
  const failures = [];
  /** Runs the bank on whichever broker leads its topic now. */
  async function open() {
    await sim.until(() => cluster.leader(TOPIC));
    const broker = cluster.leader(TOPIC);
    const runtime = new CoordinatorRuntime({
      ...{ brokerId: broker.id, topic: TOPIC, machine: bank, metadata: broker.service.metadata },
      ...{ clock: broker.clock, random: sim.dice.random, logger: sim.logs.loggerFor('bank') },
      ...{
        config: resolveBrokerConfig(new Map()),
        commitTimeoutMs: 5_000,
        maxMemoryBytes: 2 * ACCOUNT_BYTES,
      },
      onFailure: ({ message }) => failures.push(message),
    });
    const replica = broker.replica(TOPIC);
    runtime.onLeadership(replica, replica.leadership);
    const submit = (decide, request) => runtime.submit(0, decide, request, 'everything');
    const balances = () => Promise.all(['a', 'b'].map(async (name) => (await submit(balanceOf, name)).reply));
    return { broker, runtime, submit, balances };
  }
  return { cluster, failures, open };
}

test('acknowledged decisions survive a failover, and one that reached no follower is lost whole', () =>
  simulate(1, async (sim) => {
    const { cluster, failures, open } = await setUp(sim);
    const first = await open();
    expect(await first.submit(deposit, { account: 'a', amount: 10 })).toEqual({ reply: 10 });
    expect(await first.submit(transfer, { from: 'a', to: 'b', amount: 3 })).toEqual({ reply: 'done' });
    expect(await first.submit(transfer, { from: 'a', to: 'b', amount: 8 })).toEqual({ reply: 'refused' });

    sim.network.isolate(first.broker, [...cluster.brokers, ...cluster.controllers]);
    const unanswered = [
      first.submit(transfer, { from: 'a', to: 'b', amount: 5 }),
      first.submit(balanceOf, 'b'),
      first.submit(awaitDeposit, 'a'),
    ];
    await sim.until(() => ![undefined, first.broker].includes(cluster.leader(TOPIC)));
    sim.network.heal();
    for (const outcome of await Promise.all(unanswered)) expect(outcome).not.toHaveProperty('reply');
    expect([...first.runtime.shards()]).toEqual([]);
    expect(await first.submit(balanceOf, 'a')).toEqual(NOT_COORDINATOR);

    const second = await open();
    expect(await second.balances()).toEqual([7, 3]);
    expect(await second.submit(deposit, { account: 'c', amount: 1 })).toEqual({ reply: 'full' });
    expect(failures).toEqual([]);
  }));

test("a timer's decision answers a request that waits, but only once its record is committed", () =>
  simulate(1, async (sim) => {
    const { broker, submit } = await (await setUp(sim)).open();
    const waiting = submit(awaitDeposit, 'a');
    for (const amount of [1, 2])
      await submit(later, { delayMs: 100, decide: deposit, request: { account: 'a', amount } });
    const replication = sim.network.hold({ from: broker, api: Fetch, kind: 'response' });
    expect(await Promise.race([waiting, sim.sleep(1_000)])).toBeUndefined();
    expect(await broker.values(TOPIC)).toEqual(['2']);
    replication.release();
    expect(await waiting).toEqual({ reply: 2 });
  }));

test('a batch that the log refuses changes nothing, and answers nobody as if it had', () =>
  simulate(1, async (sim) => {
    const { failures, open } = await setUp(sim);
    const { submit } = await open();
    const account = 'longer than a segment'.repeat(100);
    const outcomes = [submit(awaitDeposit, account), submit(deposit, { account, amount: 1 })];
    expect(await Promise.all(outcomes)).toEqual([NOT_COORDINATOR, NOT_COORDINATOR]);
    expect(await submit(balanceOf, account)).toEqual({ reply: 0 });
    expect([failures, sim.logs.matching(/cannot store/).length]).toEqual([[], 1]);
  }));

test('a decision that throws fails its own request and costs the soft state, and the log is not read again', () =>
  simulate(1, async (sim) => {
    const { failures, open } = await setUp(sim);
    const { broker, runtime, submit, balances } = await open();
    await submit(deposit, { account: 'a', amount: 10 });
    const reads = broker.holdDisk({ operation: 'read' });
    const waiting = submit(awaitDeposit, 'a');
    await expect(submit(crash)).rejects.toThrow('a bug');
    expect(await waiting).toEqual(NOT_COORDINATOR);
    expect([...runtime.shards()][0].state.soft.waiting.size).toBe(0);
    expect([await balances(), reads.count, failures]).toEqual([[10, 0], 0, []]);
  }));

test('a timer that throws stops the broker, once', () =>
  simulate(1, async (sim) => {
    const { failures, open } = await setUp(sim);
    const { submit } = await open();
    await submit(later, { delayMs: 100, decide: crash });
    await sim.sleep(20_000);
    expect(failures).toEqual(['a bug']);
    expect(await submit(balanceOf, 'a')).not.toHaveProperty('reply');
  }));

test('a replay that throws stops the broker, whether the record is new or is being loaded', () =>
  simulate(1, async (sim) => {
    const { failures, open } = await setUp(sim);
    const first = await open();
    expect(await first.submit(deposit, { account: 'a', amount: -1 })).toEqual(NOT_COORDINATOR);
    expect(failures).toEqual(['a is overdrawn']);
    await first.broker.stop();
    const second = await open();
    await sim.sleep(20_000);
    expect(failures).toEqual(['a is overdrawn', 'a is overdrawn']);
    expect(await second.submit(balanceOf, 'a')).not.toHaveProperty('reply');
  }));

test('an unknown record is logged once and keeps its partition from being served, and the broker goes on', () =>
  simulate(1, async (sim) => {
    const { failures, open } = await setUp(sim);
    const first = await open();
    await first.submit(() => ({ records: [{ account: 'a', balance: 'of a later release' }], reply: 0 }));
    await first.broker.stop();
    const second = await open();
    await sim.sleep(20_000);
    expect(await second.submit(balanceOf, 'a')).toEqual({
      errorCode: ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    });
    expect([failures, sim.logs.matching(/cannot load/).length]).toEqual([[], 1]);
  }));

test('a read that fails while loading is tried again', () =>
  simulate(1, async (sim) => {
    const { cluster, failures, open } = await setUp(sim);
    const first = await open();
    await first.submit(deposit, { account: 'a', amount: 10 });
    await first.broker.stop();
    await sim.sleep(1_000);
    cluster.leader(TOPIC).disk.failNext({ operation: 'read', code: 'ENOSPC' });
    const second = await open();
    await sim.sleep(6_000);
    expect(await second.balances()).toEqual([10, 0]);
    expect([failures, sim.logs.matching(/cannot load/).length]).toEqual([[], 1]);
  }));
