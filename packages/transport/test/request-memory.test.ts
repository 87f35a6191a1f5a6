import { type Clock, MAX_ARRIVAL_MS, MAX_STALL_MS } from '@highwater/runtime/core';
import { HostQuota, RequestMemory } from '@highwater/transport';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';

const MIB = 1024 * 1024;

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const clock: Clock = {
  nowMs: () => Date.now(),
  monotonicMs: () => Date.now(),
  schedule(delayMs, callback) {
    const timer = setTimeout(callback, delayMs);
    return { cancel: () => clearTimeout(timer) };
  },
};

/** Each pool has 3 MiB for anyone and 1 MiB to spare, and 8 MiB is for the rest. */
const newMemory = () => new RequestMemory(16 * MIB, clock);

function connect(memory: RequestMemory) {
  const claims: { release(): void }[] = [];
  const peer = {
    isClosed: false,
    waitsForServer: false,
    isWaitingForServer: () => peer.waitsForServer,
    close() {
      peer.isClosed = true;
      for (const claim of claims) claim.release();
      account.close();
    },
    claim(sizeBytes: number) {
      const claim = account.reserve(sizeBytes, () => {});
      claims.push(claim);
      return claim;
    },
  };
  const account = memory.open(peer);
  return Object.assign(peer, { account });
}

const crowdOf = (memory: RequestMemory, count: number) =>
  Array.from({ length: count }, () => connect(memory));

test('a frame larger than its room gets it alone, and keeps no medium frame waiting', () => {
  const memory = newMemory();
  const [first, second, medium] = [100 * MIB, 3 * MIB, MIB].map((size) => connect(memory).claim(size));
  expect([first.isGranted, second.isGranted, medium.isGranted]).toEqual([true, false, true]);
  first.release();
  vi.advanceTimersByTime(1);
  expect(second.isGranted).toBe(true);
  for (const claim of [second, medium]) claim.release();
  expect(memory.usedBytes).toBe(0);
});

test('a stalled frame keeps its room until another waits, and only as many go as that takes', () => {
  const memory = newMemory();
  const stalled = crowdOf(memory, 3);
  for (const peer of stalled) peer.claim(MIB);
  vi.advanceTimersByTime(60_000);
  expect(memory.evictionCount).toBe(0);
  const claim = connect(memory).claim(MIB);
  vi.advanceTimersByTime(MAX_STALL_MS);
  expect(claim.isGranted).toBe(true);
  expect(stalled.map(({ isClosed }) => isClosed)).toEqual([true, false, false]);
});

test.each([
  ['keeps pace stays', 1, false],
  ['trickles is closed', 0.5, true],
])('a sender that %s', (_, pace, isClosed) => {
  const memory = newMemory();
  const sender = connect(memory);
  const claim = sender.claim(50 * MIB);
  connect(memory).claim(50 * MIB);
  for (let step = 0; step < 50; step++) {
    vi.advanceTimersByTime(MAX_ARRIVAL_MS / 100);
    claim.advance(pace / 100);
  }
  expect(sender.isClosed).toBe(isClosed);
});

test('a fast start earns no right to stall', () => {
  const memory = newMemory();
  const sender = connect(memory);
  sender.claim(50 * MIB).advance(0.99);
  connect(memory).claim(50 * MIB);
  vi.advanceTimersByTime(MAX_STALL_MS + 100);
  expect(sender.isClosed).toBe(true);
});

test('nobody is blamed for the time that the server takes', () => {
  const memory = newMemory();
  const [handled, parked, unread] = crowdOf(memory, 3);
  handled.claim(MIB).handOver();
  parked.claim(MIB);
  parked.waitsForServer = true;
  unread.claim(MIB);
  connect(memory).claim(2 * MIB);
  // The event loop stands still for a minute.
  vi.setSystemTime(Date.now() + 60_000);
  vi.advanceTimersByTime(100);
  expect(unread.isClosed).toBe(false);
  vi.advanceTimersByTime(60_000);
  expect([handled.isClosed, parked.isClosed, unread.isClosed]).toEqual([false, false, true]);
});

test('nor for a pause of the server before anyone waited', () => {
  const memory = newMemory();
  const sender = connect(memory);
  const claim = sender.claim(50 * MIB);
  vi.setSystemTime(Date.now() + 60_000);
  connect(memory).claim(50 * MIB);
  for (let step = 0; step < 50; step++) {
    claim.advance(1 / 100);
    vi.advanceTimersByTime(MAX_ARRIVAL_MS / 100);
  }
  expect(sender.isClosed).toBe(false);
});

test('nor for a wait for the server that ended before anyone needed the memory', () => {
  const memory = newMemory();
  const parked = connect(memory);
  parked.claim(50 * MIB).advance(1);
  parked.waitsForServer = true;
  vi.advanceTimersByTime(5_000);
  // An earlier request has been answered, and the reply is on its way out.
  parked.waitsForServer = false;
  connect(memory).claim(50 * MIB);
  vi.advanceTimersByTime(MAX_STALL_MS - 100);
  expect(parked.isClosed).toBe(false);
  vi.advanceTimersByTime(200);
  expect(parked.isClosed).toBe(true);
});

test('a busy event loop does not shelter a stalled sender', () => {
  const memory = newMemory();
  const stalled = connect(memory);
  stalled.claim(50 * MIB);
  connect(memory).claim(50 * MIB);
  for (let turn = 0; turn < 3; turn++) {
    vi.setSystemTime(Date.now() + 400);
    vi.advanceTimersByTime(50);
  }
  expect(stalled.isClosed).toBe(true);
});

test('behind 1,000 stalled senders, a known producer waits for nothing and a new one for one round', () => {
  const memory = newMemory();
  const known = connect(memory);
  const earlier = known.claim(MIB);
  earlier.handOver();
  earlier.release();
  const stalled = crowdOf(memory, 1_000).map((peer) => peer.claim(MIB));
  expect(known.claim(MIB).isGranted).toBe(true);
  const newcomer = connect(memory).claim(MIB);
  vi.advanceTimersByTime(MAX_STALL_MS + 100);
  expect([newcomer.isGranted, stalled[3].isGranted]).toEqual([true, true]);
  expect(memory.usedBytes).toBeLessThanOrEqual(4 * MIB);
});

test('at the bound, those that have held the most for the longest are closed', () => {
  const memory = newMemory();
  const [light, old, recent, asker] = crowdOf(memory, 4);
  light.account.hold(1000);
  old.account.hold(3 * MIB);
  vi.advanceTimersByTime(5_000);
  recent.account.hold(4 * MIB);
  asker.account.hold(1.5 * MIB);
  expect([light, old, recent, asker].filter(({ isClosed }) => isClosed)).toEqual([old]);
});

test('what closed connections leave behind stays counted, and leaves half to the open ones', () => {
  const memory = newMemory();
  const [gone, open] = crowdOf(memory, 2);
  gone.account.hold(7 * MIB);
  gone.close();
  expect([open.account.mayTake(MIB), open.account.mayTake(2 * MIB), memory.isOverrun]).toEqual([
    true,
    false,
    false,
  ]);
  gone.account.hold(6 * MIB);
  open.account.hold(3 * MIB);
  expect([open.isClosed, memory.isOverrun]).toEqual([false, true]);
  gone.account.free(13 * MIB);
  expect([memory.usedBytes, memory.isOverrun]).toEqual([3 * MIB, false]);
});

test('an address has one quota, however a listener writes it', () => {
  const quota = new HostQuota(1, new Map([['10.0.0.2', 0]]));
  expect(quota.enter('::ffff:10.0.0.1')).toBeUndefined();
  for (const host of ['10.0.0.1', '::ffff:10.0.0.2'])
    expect(quota.enter(host)).toContain('max.connections.per.ip');
  quota.leave('10.0.0.1');
  expect(quota.enter('10.0.0.1')).toBeUndefined();
});
