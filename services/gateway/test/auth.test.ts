/** The parts of authentication that decide without a broker. test/gateway/auth*.test.ts run the whole. */
import { setImmediate as settle } from 'node:timers/promises';
import { clientAddress, LoginThrottle, type Resource } from '@highwater/client';
import { systemClock } from '@highwater/runtime/core';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { ExposureWarnings } from '../src/auth/exposure-warnings.ts';
import {
  ANSWER_MAX_AGE_MS,
  LOGIN_LIMITS,
  LOGINS_AT_ONCE,
  MAX_ALL_WAITING_GUESSES,
  MAX_LOGINS_IN_PROGRESS,
  MAX_WAITING_GUESSES,
  RENEWAL_AGE_MS,
  SESSION_IDLE_MS,
} from '../src/auth/limits.ts';
import { GuessQueues, LoginQueue } from '../src/auth/login-queue.ts';
import { parseBasic } from '../src/auth/logins.ts';
import { onTopic } from '../src/auth/needs.ts';
import { Permissions } from '../src/auth/permissions.ts';
import { Sessions } from '../src/auth/sessions.ts';
import { UserQuota } from '../src/user-quota.ts';
import { refusalOf } from './support.ts';

const basic = (text: string | Buffer) => `Basic ${Buffer.from(text).toString('base64')}`;

describe('the Authorization header', () => {
  test('a password may have colons and any letters, and the scheme any case', () => {
    expect(parseBasic(basic('zoë:a:b 😀').replace('Basic', 'bASIC '))).toEqual({
      user: 'zoë',
      password: 'a:b 😀',
    });
  });

  test.each([
    'Bearer secret',
    'Basic secret!',
    basic('secret'),
    basic(':secret'),
    basic('secret:'),
    basic('a:secret\0'),
    basic(Buffer.from('a:secret\xff', 'latin1')),
    basic(`${'é'.repeat(128)}:secret`),
    basic(`a:${'secret'.repeat(700)}`),
    basic(`a:${'secret'.repeat(2000)}`),
  ])('malformed one %# is refused and not quoted', (header) => {
    const refusal = refusalOf(() => parseBasic(header));
    expect(refusal).toMatchObject({ status: 401, detail: expect.stringMatching(/must be "Basic"/) });
    expect(JSON.stringify(refusal)).not.toContain('secret');
  });
});

describe('the throttle', () => {
  function attempts(throttle: LoginThrottle, userOf: (index: number) => string, nowMs = 0): number {
    let count = 0;
    for (; throttle.waitMs('a', userOf(count), nowMs) === 0 && count < 1000; count++)
      throttle.charge('a', userOf(count), nowMs);
    return count;
  }

  test('allows a burst and then one in each interval, for that address and user only', () => {
    const throttle = new LoginThrottle(LOGIN_LIMITS);
    const { burstCount, intervalMs } = LOGIN_LIMITS.forOneUser;
    expect(attempts(throttle, () => 'alice')).toBe(burstCount);
    expect([throttle.waitMs('b', 'alice', 0), throttle.waitMs('a', 'bob', 0)]).toEqual([0, 0]);
    expect(attempts(throttle, () => 'alice', intervalMs - 1)).toBe(0);
    expect(attempts(throttle, () => 'alice', intervalMs)).toBe(1);
  });

  test('a success takes back its own attempt and no other', () => {
    const throttle = new LoginThrottle(LOGIN_LIMITS);
    attempts(throttle, () => 'alice');
    throttle.refund('a', 'alice');
    expect(attempts(throttle, () => 'alice')).toBe(1);
  });

  test('an address cannot escape by changing names', () => {
    expect(attempts(new LoginThrottle(LOGIN_LIMITS), String)).toBe(LOGIN_LIMITS.forAllUsers.burstCount);
  });

  test('its records are bounded, and go once they are paid off', () => {
    const throttle = new LoginThrottle(LOGIN_LIMITS);
    for (let index = 0; index < LOGIN_LIMITS.maxRecords; index++) throttle.charge(String(index), 'alice', 0);
    expect(throttle.recordCount).toBe(LOGIN_LIMITS.maxRecords);
    throttle.charge('late', 'alice', LOGIN_LIMITS.forOneUser.intervalMs);
    expect(throttle.recordCount).toBe(2);
  });

  test.each([
    ['::ffff:192.0.2.7', '192.0.2.7'],
    ['2001:db8:1:2:3:4:5:6', '2001:db8:1:2::/64'],
    ['2001:db8::2:3:4:5:6', '2001:db8:0:2::/64'],
    ['::1', '0:0:0:0::/64'],
  ])('%s counts as %s', (address, client) => expect(clientAddress(address)).toBe(client));
});

test('a wrong guess holds up its own line only, and a full line is not looked at', async () => {
  const lines = new GuessQueues(systemClock);
  const right = vi.fn(() => 'in');
  const waiting = [lines.run('a', () => undefined)];
  while (waiting.length < MAX_WAITING_GUESSES) waiting.push(lines.run('a', right));
  expect(await lines.run('a', right)).toBeUndefined();
  expect(await lines.run('b', () => 'other')).toBe('other');
  expect(right).not.toHaveBeenCalled();
  expect((await Promise.all(waiting)).filter(Boolean)).toHaveLength(MAX_WAITING_GUESSES - 1);
});

test('all lines together are bounded too', async () => {
  const lines = new GuessQueues(systemClock);
  const wrong = Array.from({ length: MAX_ALL_WAITING_GUESSES }, (_, key) =>
    lines.run(String(key), () => undefined),
  );
  expect(await lines.run('late', () => 'in')).toBeUndefined();
  await Promise.all(wrong);
  expect(await lines.run('late', () => 'in')).toBe('in');
});

test('addresses that fill the queue of logins make way for another', async () => {
  const queue = new LoginQueue(systemClock);
  const started = [];
  let finish;
  const finished = new Promise((resolve) => (finish = resolve));
  const run = (user: string, address: string) =>
    queue.run({ user, address }, () => (started.push(user), finished)).catch(({ code }) => code);
  const flood = Array.from({ length: MAX_LOGINS_IN_PROGRESS }, (_, index) =>
    run(`guess-${index}`, `flood-${index % 4}`),
  );
  const honest = run('ann', 'other');
  finish('in');
  expect(await honest).toBe('in');
  expect(started.indexOf('ann')).toBe(LOGINS_AT_ONCE);
  expect((await Promise.all(flood)).filter((outcome) => outcome !== 'in')).toEqual(['gateway_busy']);
});

test('logins run a few at a time, one for each user, from a bounded queue', async () => {
  const queue = new LoginQueue(systemClock);
  const started: string[] = [];
  let finish = () => undefined as void;
  const finished = new Promise<void>((resolve) => (finish = resolve));
  const run = (user: string) => queue.run({ user, address: 'a' }, () => (started.push(user), finished));
  const users = ['0', ...Array.from({ length: MAX_LOGINS_IN_PROGRESS - 1 }, (_, index) => String(index))];
  const logins = users.map(run);
  await expect(run('late')).rejects.toMatchObject({ code: 'gateway_busy' });
  await settle();
  expect(started).toEqual(users.slice(1, LOGINS_AT_ONCE + 1));
  finish();
  await Promise.all(logins);
  expect(started.toSorted()).toEqual(users.toSorted());
});

describe('cached permissions', () => {
  const reading = onTopic('Read', 't');
  function setUp() {
    const world = { nowMs: 0, operations: ~0 };
    const ask = vi.fn(async (resources: readonly Resource[]) => resources.map(() => world.operations));
    return { world, ask, permissions: new Permissions(ask, { monotonicMs: () => world.nowMs }) };
  }

  test('concurrent checks share a question, and later ones need none', async () => {
    const { ask, permissions } = setUp();
    await Promise.all([permissions.findDenied([reading]), permissions.findDenied([onTopic('Write', 'u')])]);
    expect(await permissions.findDenied([reading, onTopic('Read', 'u')])).toEqual([]);
    expect(ask).toHaveBeenCalledTimes(1);
  });

  test('one in use is renewed before it is too old', async () => {
    const { world, permissions } = setUp();
    await permissions.findDenied([reading]);
    Object.assign(world, { nowMs: RENEWAL_AGE_MS, operations: 0 });
    expect(permissions.isKnownToAllow(reading)).toBe(true);
    await settle();
    expect(permissions.isKnownToAllow(reading)).toBe(false);
  });

  test('an old answer allows nothing, even if the brokers give no new one', async () => {
    const { world, ask, permissions } = setUp();
    await permissions.findDenied([reading]);
    world.nowMs = ANSWER_MAX_AGE_MS;
    ask.mockRejectedValue(new Error('down'));
    await expect(permissions.findDenied([reading])).rejects.toThrow('down');
  });

  test('a denial is never taken from the cache', async () => {
    const { world, permissions } = setUp();
    world.operations = 0;
    expect(await permissions.findDenied([reading])).toEqual([reading]);
    world.operations = ~0;
    expect(await permissions.findDenied([reading])).toEqual([]);
  });
});

test("an idle user's client is closed, and a busy one's is not", async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  onTestFinished(() => void vi.useRealTimers());
  const closed: string[] = [];
  const settings = {
    clock: { schedule: () => ({ cancel: vi.fn() }) },
    reachability: { hasReachedBroker: true },
  };
  const connect = ({ username }) => ({
    cluster: { settings, askAny: async () => [0] },
    close: async () => closed.push(username),
  });
  const sessions = new Sessions(connect, {}, systemClock, { error: vi.fn() });
  await sessions.open({ user: 'idle', password: 'p' }, Buffer.alloc(32));
  (await sessions.open({ user: 'busy', password: 'p' }, Buffer.alloc(32)))!.beginRequest();
  vi.advanceTimersByTime(SESSION_IDLE_MS - 1);
  expect(closed).toEqual([]);
  vi.advanceTimersByTime(SESSION_IDLE_MS);
  expect([closed, sessions.of('idle')]).toEqual([['idle'], undefined]);
  await sessions.close();
  expect(closed).toEqual(['idle', 'busy']);
});

test('each user can take half of what the others left', () => {
  const shares = new UserQuota(1000);
  const fill = (user: string | null) => {
    let count = 0;
    for (; shares.availableTo(user) >= 1; count++) shares.add(user, 1);
    return count;
  };
  expect(['a', 'b', 'c'].map(fill)).toEqual([500, 250, 125]);
  shares.add('a', -500);
  expect([fill('b'), fill(null)]).toEqual([187, 438]);
});

test.each([
  ['127.0.0.1', false, [false, true], []],
  ['::1', false, [false], []],
  ['0.0.0.0', true, [true, false, false, true, false], [/authentication is off.*--admin-password/]],
  ['::', false, [true, true], [/passwords reach the gateway unencrypted/]],
])(
  'on %s, with HTTPS %s and logins required %j, the warnings are %s',
  (address, isHttps, answers, warnings) => {
    const warn = vi.fn();
    const exposure = new ExposureWarnings(isHttps, { warn });
    exposure.watch(address, { current: () => undefined }, systemClock);
    for (const answer of answers) exposure.note(answer);
    exposure.close();
    expect(warn.mock.calls.map(([, message]) => message)).toEqual(
      warnings.map((text) => expect.stringMatching(text)),
    );
  },
);
