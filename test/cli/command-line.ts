import { expect } from 'vitest';
import { runHighwater, type RunOptions } from '../support/index.ts';

/** Runs commands with `env`, which names the cluster and the login. A line is split at its spaces. */
export function commandLine(env: () => Record<string, string>) {
  const run = (line: string | string[], options: RunOptions = {}) =>
    runHighwater(typeof line === 'string' ? line.split(' ') : line, {
      ...options,
      // The machine that runs the tests may be busy.
      env: { HIGHWATER_TIMEOUT_MS: '30000', ...env(), ...options.env },
    });
  const withJson = (options: RunOptions = {}) => ({
    ...options,
    env: { HIGHWATER_JSON: 'true', ...options.env },
  });
  return {
    run,
    text: async (line: string | string[], options?: RunOptions) =>
      (await run(line, { ...options, check: true })).stdout,
    async json(line: string | string[], options?: RunOptions) {
      const { code, stdout, stderr } = await run(line, withJson(options));
      expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
      return JSON.parse(stdout);
    },
    async failure(line: string | string[], options?: RunOptions) {
      const { code, stdout, stderr } = await run(line, withJson(options));
      expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
      return JSON.parse(stderr).error;
    },
  };
}
