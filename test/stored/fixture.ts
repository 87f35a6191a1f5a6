import { createHash } from 'node:crypto';
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { basename, join, relative, sep } from 'node:path';
import type { Issued } from '../fixtures/format-1/contents.ts';
import {
  type HighwaterOptions,
  type HighwaterProcess,
  repoRoot,
  startHighwater,
  tempDir,
} from '../support/index.ts';
import type { RedisKey } from './redis-contents.ts';

export const FIXTURE = join(repoRoot, 'test', 'fixtures', 'format-1', 'stored');
export const issued = JSON.parse(readFileSync(join(FIXTURE, 'issued.json'), 'utf8')) as Issued;
export const redisKeys = JSON.parse(readFileSync(join(FIXTURE, 'redis.json'), 'utf8')) as RedisKey[];

const TEN_YEARS_MS = 3_653 * 86_400_000;

export function copyOf(name: string): string {
  const copy = tempDir(name);
  cpSync(join(FIXTURE, name), copy, { recursive: true, filter: (path) => basename(path) !== '.gitkeep' });
  return copy;
}

/** The SHA-256 of each file by its path, in the order of the paths. Hidden files, such as locks, are left out. */
export function digestsIn(folder: string): [path: string, digest: string][] {
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() && !entry.name.startsWith('.'))
    .map((entry) => relative(folder, join(entry.parentPath, entry.name)).replaceAll(sep, '/'))
    .sort()
    .map((path) => [path, sha256(readFileSync(join(folder, path)))]);
}

export function sha256(data: Buffer | string): string {
  return createHash('sha256').update(data).digest('hex');
}

/** A `NODE_OPTIONS` under which it is `nowMs` at the time of this call, and time goes on from there. */
export function clockSetTo(nowMs: number): string {
  const source = `const { now } = Date; Date.now = () => now() + ${nowMs - Date.now()};`;
  return `${process.env.NODE_OPTIONS ?? ''} --import=data:text/javascript,${encodeURIComponent(source)}`;
}

/** `highwater dev` ten years after the fixture was made, with retention at work all the time. */
export function startDevTenYearsOn(
  dataDir: string,
  options: HighwaterOptions = {},
): Promise<HighwaterProcess> {
  return startHighwater({
    dataDir,
    env: { NODE_OPTIONS: clockSetTo(issued.madeAtMs + TEN_YEARS_MS) },
    settings: { 'log.retention.check.interval.ms': 20, 'offsets.retention.minutes': 2 ** 31 - 1 },
    ...options,
  });
}

/** The log lines that a healthy start has none of: warnings, errors, and repairs of a log. */
export function complaintsIn(output: string): string[] {
  return output.split('\n').filter((line) => /"level":"(warn|error|fatal)"|recovered a log/.test(line));
}
