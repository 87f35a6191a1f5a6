/**
 * Breaks each replication rule in turn, and fails unless the rule's test notices. A mutation is applied as
 * Vite loads the file, so the work tree is never written to.
 *
 *     npm run test:mutations [-- PATTERN]    # the pattern picks by rule or fault
 *     npm run test:mutations -- --check      # runs no test: only that each mutation applies, and its test exists
 */
import { existsSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { createVitest, type TestCase, type Vitest } from 'vitest/node';
import { applyEdits, escapeRegExp, readSources, type Sources } from './mutations/edit.ts';
import { type Mutation, MUTATIONS } from './mutations/index.ts';

const ROOT = fileURLToPath(new URL('..', import.meta.url));
const SOURCES = readSources(ROOT);
const MAX_LANES = 4;
const TEST_TIMEOUT_MS = 120_000;
const MAX_REASON_CHARS = 140;
/** A mutant that fails like this is not valid code, which says nothing about its test. */
const MALFORMED = /^(SyntaxError|ReferenceError|TypeError)/;

/** One Vitest, which keeps the files that it has compiled from run to run. */
class Lane {
  readonly #vitest: Vitest;
  /** Source text that stands in for a file, by path. */
  readonly #mutated: Map<string, string>;

  static async open(): Promise<Lane> {
    const mutated = new Map<string, string>();
    const options = {
      root: ROOT,
      config: false,
      watch: false,
      silent: true,
      testTimeout: TEST_TIMEOUT_MS,
    } as const;
    const plugin = { name: 'mutate', enforce: 'pre', load: (path: string) => mutated.get(path) } as const;
    const vitest = await createVitest('test', { ...options, reporters: [{}] }, { plugins: [plugin] });
    await vitest.standalone();
    return new Lane(vitest, mutated);
  }

  private constructor(vitest: Vitest, mutated: Map<string, string>) {
    this.#vitest = vitest;
    this.#mutated = mutated;
  }

  /** Runs the tests of one file whose titles hold any of `titles`, and returns those that were not skipped. */
  async run(testFile: string, titles: readonly string[], mutant: Sources = new Map()): Promise<TestCase[]> {
    const vitest = this.#vitest;
    const path = join(ROOT, testFile);
    const testNamePattern = new RegExp(titles.map(escapeRegExp).join('|'));
    try {
      for (const [file, text] of mutant) {
        this.#mutated.set(file, text);
        vitest.invalidateFile(file);
      }
      const specification = vitest.getRootProject().createSpecification(path, { testNamePattern });
      const { testModules } = await vitest.runTestSpecifications([specification]);
      const module = testModules.find(({ moduleId }) => moduleId === path);
      const [error] = module?.errors() ?? [];
      if (error !== undefined) throw new Error(`${testFile} does not load: ${error.message}`);
      return [...(module?.children.allTests() ?? [])].filter((test) =>
        ['passed', 'failed'].includes(test.result().state),
      );
    } finally {
      for (const file of this.#mutated.keys()) vitest.invalidateFile(file);
      this.#mutated.clear();
    }
  }

  close(): Promise<void> {
    return this.#vitest.close();
  }
}

function failureOf(tests: readonly TestCase[]): string | undefined {
  const [error] = tests.flatMap((test) => test.result().errors ?? []);
  return (
    error && `${error.name ?? 'Error'}: ${error.message.split('\n')[0] ?? ''}`.slice(0, MAX_REASON_CHARS)
  );
}

/** Throws unless the test passes without the mutation and fails with it. Returns how it failed. */
async function prove(lane: Lane, mutation: Mutation, unmutated: readonly TestCase[]): Promise<string> {
  const { testFile, testTitle, edits } = mutation;
  const own = unmutated.filter(({ fullName }) => fullName.includes(testTitle));
  if (own.length === 0) throw new Error(`no test ran for "${testTitle}" in ${testFile}`);
  if (failureOf(own) !== undefined) throw new Error(`"${testTitle}" fails without the mutation`);
  const failure = failureOf(await lane.run(testFile, [testTitle], applyEdits(SOURCES, edits)));
  if (failure === undefined) throw new Error(`it survived "${testTitle}"`);
  if (MALFORMED.test(failure)) throw new Error(`the mutant is malformed: ${failure}`);
  return failure;
}

/** Throws if the mutation no longer fits the source or the tests. */
function check({ edits, testFile, testTitle }: Mutation): void {
  applyEdits(SOURCES, edits);
  const path = join(ROOT, testFile);
  if (!existsSync(path) || !readFileSync(path, 'utf8').includes(testTitle)) {
    throw new Error(`${testFile} has no test "${testTitle}"`);
  }
}

function reportFailure({ rule, fault }: Mutation, error: unknown): void {
  console.log(`FAILED  ${rule}: ${fault}\n        ${error instanceof Error ? error.message : String(error)}`);
}

const { values, positionals } = parseArgs({
  options: { check: { type: 'boolean' } },
  allowPositionals: true,
});
const pattern = new RegExp(positionals[0] ?? '', 'i');
const chosen = MUTATIONS.filter(({ rule, fault }) => pattern.test(`${rule}: ${fault}`));
const fitting = chosen.filter((mutation) => {
  try {
    check(mutation);
    return true;
  } catch (error) {
    reportFailure(mutation, error);
    return false;
  }
});
const testFiles = [...new Set(fitting.map(({ testFile }) => testFile))];
let caughtCount = 0;

async function work(): Promise<void> {
  const lane = await Lane.open();
  try {
    for (let file = testFiles.shift(); file !== undefined; file = testFiles.shift()) {
      const mutations = fitting.filter(({ testFile }) => testFile === file);
      const unmutated = await lane.run(
        file,
        mutations.map(({ testTitle }) => testTitle),
      );
      for (const mutation of mutations) {
        const name = `${mutation.rule}: ${mutation.fault}`;
        try {
          console.log(`caught  ${name}\n        ${await prove(lane, mutation, unmutated)}`);
          caughtCount++;
        } catch (error) {
          reportFailure(mutation, error);
        }
      }
    }
  } finally {
    await lane.close();
  }
}

if (!values.check) {
  await Promise.all(
    Array.from({ length: Math.min(availableParallelism(), MAX_LANES, testFiles.length) }, work),
  );
}
const passedCount = values.check ? fitting.length : caughtCount;
console.log(`${passedCount} of ${chosen.length} mutations ${values.check ? 'apply' : 'were caught'}`);
// Vitest sets it for the tests that were meant to fail.
process.exitCode = chosen.length > 0 && passedCount === chosen.length ? 0 : 1;
