import type { LookupAddress } from 'node:dns';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { HostLookup } from '../src/system/host-lookup.ts';

const at = (address: string): LookupAddress[] => [{ address, family: 4 }];

let asked: { name: string; answer: (addresses: LookupAddress[]) => void; fail: (error: Error) => void }[];
let hosts: HostLookup;

beforeEach(() => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  asked = [];
  hosts = new HostLookup((name) => new Promise((answer, fail) => asked.push({ name, answer, fail })));
});

function resolveAs(name: string, address: string): Promise<LookupAddress[]> {
  const result = hosts.addresses(name);
  asked.at(-1)?.answer(at(address));
  return result;
}

async function afterASecond(name: string): Promise<LookupAddress[] | 'waiting'> {
  const result = hosts.addresses(name);
  await vi.advanceTimersByTimeAsync(1_000);
  return Promise.race([result, 'waiting' as const]);
}

test('retries of a name that does not answer share one lookup, and its failure', async () => {
  const retries = Array.from({ length: 50 }, () => hosts.addresses('dead'));
  expect(await resolveAs('live', '10.0.0.1')).toEqual(at('10.0.0.1'));
  expect(asked.map(({ name }) => name)).toEqual(['dead', 'live']);

  const reason = new Error('EAI_AGAIN');
  asked[0].fail(reason);
  expect(await Promise.allSettled(retries)).toEqual(retries.map(() => ({ status: 'rejected', reason })));
});

test('a name that has moved is found at its new address at once', async () => {
  await resolveAs('broker', '10.0.0.1');
  expect(await resolveAs('broker', '10.0.0.2')).toEqual(at('10.0.0.2'));
  expect(vi.getTimerCount()).toBe(0);
});

test('the last answer stands in for a slow lookup, until a lookup fails', async () => {
  await resolveAs('broker', '10.0.0.1');
  expect(await afterASecond('broker')).toEqual(at('10.0.0.1'));

  asked[1].fail(new Error('ENOTFOUND'));
  await vi.advanceTimersByTimeAsync(0);
  expect(await afterASecond('broker')).toBe('waiting');
});

test('it remembers the latest 1,000 names', async () => {
  for (let index = 0; index <= 1_000; index++) await resolveAs(`host-${index}`, '10.0.0.1');
  expect(await afterASecond('host-1')).toEqual(at('10.0.0.1'));
  expect(await afterASecond('host-0')).toBe('waiting');
});

test.each([
  [{ all: true }, [null, at('10.0.0.1')]],
  [{}, [null, '10.0.0.1', 4]],
])('with the options %j it answers net.connect in the form that it expects', async (options, expected) => {
  const answered = new Promise((resolve) => hosts.lookup('broker', options, (...args) => resolve(args)));
  asked[0].answer(at('10.0.0.1'));
  expect(await answered).toEqual(expected);
});
