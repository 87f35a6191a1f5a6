/**
 * Sorts the test files into tiers. A `*.test.ts` file anywhere is in exactly one of them. The suites that have
 * commands of their own are `*.slow.ts` files, which vitest.slow.config.ts finds.
 */
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { repoRoot } from './paths.ts';

/** What `npm test` runs, by the start of its path. Keep the whole under three minutes on two cores. */
const QUICK = [
  'packages/',
  'services/',
  'bench/',
  'test/main-job.test.ts',
  'test/sim/',
  'test/history/',
  'test/fuzz/',
  'test/broker/kafkajs.test.ts',
  'test/broker/served-apis.test.ts',
  'test/chaos/',
  'test/deploy/dashboards.test.ts',
  'test/deploy/prometheus.test.ts',
  'test/docs/',
  'test/stored/format-1-dev.test.ts',
  'test/support/tiers.test.ts',
];

/** Files under those paths that take too long. */
const TOO_LONG = ['test/sim/seeds.test.ts'];

/** The ways in which a test says that it needs another program, Linux or root. Such a file is never quick. */
const MAY_SKIP =
  /\b(describeWith|describeEachServer|describeEachIoPath|requireMounts|runIf|skipIf|context\.skip)\(/;

export type Tier = 'quick' | 'rest';

/** `file` is a path from the root of the repository. */
export function tierOf(file: string, source: string): Tier {
  const isListed = QUICK.some((prefix) => file.startsWith(prefix)) && !TOO_LONG.includes(file);
  return isListed && !MAY_SKIP.test(source) ? 'quick' : 'rest';
}

/** The test files of a tier, as paths from the root of the repository. */
export function filesOf(tier: Tier): string[] {
  return testFilesUnder('').filter(
    (file) => tierOf(file, readFileSync(join(repoRoot, file), 'utf8')) === tier,
  );
}

function testFilesUnder(folder: string): string[] {
  return readdirSync(join(repoRoot, folder), { withFileTypes: true }).flatMap((entry) => {
    if (entry.name.startsWith('.') || entry.name === 'node_modules') return [];
    if (entry.isDirectory()) return testFilesUnder(`${folder}${entry.name}/`);
    return entry.name.endsWith('.test.ts') ? [folder + entry.name] : [];
  });
}
