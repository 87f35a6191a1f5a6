import type { Reporter, TestModule, Vitest } from 'vitest/node';

/**
 * Says what was skipped and why. A skip fails the quick tier, which needs nothing, and any run under CI, where every
 * program is installed. Tests that a name pattern leaves out do not count.
 */
export class SkipReporter implements Reporter {
  #pattern: RegExp | undefined;

  onInit({ config }: Vitest): void {
    this.#pattern = config.testNamePattern;
  }

  onTestRunEnd(modules: readonly TestModule[]): void {
    const filesByReason = new Map<string, Set<string>>();
    let isFailure = false;
    for (const module of modules) {
      // A hook that fails leaves its tests skipped, and is reported already.
      if (!module.ok()) continue;
      for (const test of module.children.allTests('skipped')) {
        const result = test.result();
        const note = result.state === 'skipped' ? result.note : undefined;
        if (note === undefined && this.#pattern !== undefined) continue;
        // `runIf` and `skipIf` take no reason. Every such condition here is about the operating system.
        const reason = note ?? 'needs Linux, and in places root';
        filesByReason.set(reason, (filesByReason.get(reason) ?? new Set()).add(module.relativeModuleId));
        isFailure ||= Boolean(process.env.CI) || module.project.name === 'quick';
      }
    }
    for (const [reason, files] of filesByReason)
      console.log(`Skipped, ${reason}:\n  ${[...files].join('\n  ')}`);
    if (!isFailure) return;
    console.log('Failed: no test may be skipped in the quick tier, or when CI is set.');
    process.exitCode = 1;
  }
}
