import type { Edit } from './edit.ts';

export type { Edit };

/** One way to break a rule of test/sim/rules/README.md, and the test that must then fail. */
export interface Mutation {
  readonly rule: string;
  /** What the mutant does wrong. */
  readonly fault: string;
  /** More than one where the rule is enforced more than once. */
  readonly edits: readonly Edit[];
  readonly testFile: string;
  /** Any part of the test's title that no other test in the file has. */
  readonly testTitle: string;
}

export type Fault = (rule: string) => Mutation;

/** `testFile` is a path, or the name of a file in test/sim/rules. */
export function fault(
  fault: string,
  [testFile, testTitle]: readonly [string, string],
  ...edits: Edit[]
): Fault {
  const path = testFile.includes('/') ? testFile : `test/sim/rules/${testFile}.test.ts`;
  return (rule) => ({ rule, fault, edits, testFile: path, testTitle });
}

export function rule(name: string, ...faults: Fault[]): Mutation[] {
  return faults.map((toMutation) => toMutation(name));
}

export const UNIT_TESTS = {
  compaction: 'packages/log-engine/test/compaction/compaction.test.ts',
  elections: 'services/controller/test/elections.test.ts',
  item: 'packages/metadata/test/item.test.ts',
  log: 'packages/log-engine/test/log.test.ts',
  membership: 'services/controller/test/membership.test.ts',
  metadataCopy: 'packages/metadata/test/metadata-copy.test.ts',
  metadataFollower: 'packages/metadata/test/metadata-follower.test.ts',
  model: 'packages/log-engine/test/model.test.ts',
  redisFaults: 'services/controller/test/store/redis-faults.test.ts',
  redisSetup: 'services/controller/test/store/redis-setup.test.ts',
  storeContract: 'services/controller/test/store/contract.test.ts',
  tracker: 'services/broker/test/isr-tracker.test.ts',
};
