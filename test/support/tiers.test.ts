import { expect, test } from 'vitest';
import { filesOf, tierOf } from './tiers.ts';

test('a new file is quick beside a workspace or the simulator, and with the rest anywhere else', () => {
  expect(tierOf('packages/new/test/new.test.ts', '')).toBe('quick');
  expect(tierOf('test/sim/new/new.test.ts', '')).toBe('quick');
  expect(tierOf('test/new/new.test.ts', '')).toBe('rest');
  expect(tierOf('scripts/new.test.ts', '')).toBe('rest');
});

test.each(['describeWith', 'describeEachServer', 'test.runIf', 'describe.skipIf', 'context.skip'])(
  'a file that calls %s is never quick',
  (call) => {
    expect(tierOf('packages/new/test/new.test.ts', `${call}()`)).toBe('rest');
  },
);

test('the tiers find the files, and share none', () => {
  const [quick, rest] = [filesOf('quick'), filesOf('rest')];
  expect(quick).toEqual(expect.arrayContaining(['test/main-job.test.ts', 'test/support/tiers.test.ts']));
  expect(rest).toContain('test/support/kafka.test.ts');
  expect(quick.filter((file) => rest.includes(file))).toEqual([]);
});
