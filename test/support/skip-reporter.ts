import type { Reporter, TestModule, Vitest } from 'vitest/node';

/** Prints why tests were skipped. Under CI, where every program is installed, any skip fails the run. */
export class SkipReporter implements Reporter {
  /** For `runIf`, which takes no reason. Every such condition here is that the test needs Linux. */
  #defaultReason: string | undefined;

  onInit({ config }: Vitest): void {
    if (process.platform !== 'linux' && config.testNamePattern === undefined)
      this.#defaultReason = 'needs Linux';
  }

  onTestRunEnd(modules: readonly TestModule[]): void {
    const underCi = Boolean(process.env.CI);
    for (const module of modules) {
      for (const test of module.children.allTests('skipped')) {
        const result = test.result();
        const reason = (result.state === 'skipped' ? result.note : undefined) ?? this.#defaultReason;
        if (reason === undefined && !underCi) continue;
        console.log(`Skipped "${test.fullName}": ${reason ?? `see ${module.relativeModuleId}`}`);
        if (underCi) process.exitCode = 1;
      }
    }
    if (underCi && modules.some((module) => [...module.children.allTests('skipped')].length > 0)) {
      console.log('Failed: no test may be skipped when CI is set.');
    }
  }
}
