/** Test files share their worker's modules. This keeps one file's spies, servers and folders from reaching the next. */
import { afterAll, vi } from 'vitest';
import { releasePorts } from './helpers.ts';
import { sweep } from './janitor.ts';

afterAll(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
  sweep();
  releasePorts();
});
