/** Subscriptions by pattern. RE2 matches in linear time, and a group matches each topic only once. */
import { quote } from '@highwater/metadata';
import type * as Re2 from 're2js';
import type { Environment } from '../../coordinator/state-machine.ts';

/** A longer pattern gets `INVALID_REGULAR_EXPRESSION`. */
export const MAX_PATTERN_CHARS = 4_096;
/** So does one that its counted repetitions, as in `a{100}`, could make longer than this. */
export const MAX_EXPANDED_PATTERN_CHARS = 20_000;
/** RE2 refuses repetitions that, one within another, come to more. */
const MAX_REPEAT_COUNT = 1_000;
/** One decision matches for about 50 ms at worst, and the next goes on from there. */
const MAX_STEPS = 5_000_000;
const MATCH_BYTES = 64;

let library: typeof Re2 | undefined;

/** Await it before anything else here is used. The library would add to every broker's start. */
export async function loadPatternLibrary(): Promise<void> {
  library ??= await import('re2js');
}

function re2(): typeof Re2 {
  if (library === undefined) throw new Error('The library for patterns has not been loaded');
  return library;
}

export function patternProblem(pattern: string): string | undefined {
  if (pattern.length > MAX_PATTERN_CHARS) return `A pattern has at most ${MAX_PATTERN_CHARS} characters`;
  if (expandedLength(pattern) > MAX_EXPANDED_PATTERN_CHARS)
    return `The repetitions in ${quote(pattern)} could make it longer than ${MAX_EXPANDED_PATTERN_CHARS} characters`;
  try {
    re2().RE2JS.compile(pattern);
    return undefined;
  } catch (error) {
    if (!(error instanceof re2().RE2JSException)) throw error;
    return `${quote(pattern)} is not a regular expression of RE2: ${error.message.slice(0, 200)}`;
  }
}

/** For a pattern that has no problem. */
export function compilePattern(pattern: string): Re2.RE2JS {
  return re2().RE2JS.compile(pattern);
}

/** An upper bound, since compiling a pattern to learn its size can take seconds. */
function expandedLength(pattern: string): number {
  let [length, factor] = [pattern.length, 1];
  for (const [, bracket, min = '', max = ''] of pattern.matchAll(/(\)?)\{(\d+),?(\d*)\}/g)) {
    const count = Math.min(Math.max(1, Number(min), Number(max)), MAX_REPEAT_COUNT);
    if (bracket === '') length += count;
    else factor = Math.min(factor * count, MAX_REPEAT_COUNT);
  }
  return length * factor;
}

/** The topics that match a pattern, whoever may see them. */
export interface Matches {
  readonly topicNames: Set<string>;
  /** Topics that were created after this have yet to be tried. */
  layoutVersion: number;
}

export function matchesBytes({ topicNames }: Matches): number {
  return topicNames.size * MATCH_BYTES;
}

/** Brings the matches up to date. Returns false if it ran out of time or memory first. */
export function updateMatches(pattern: string, matches: Matches, { cluster, memory }: Environment): boolean {
  if (matches.layoutVersion === cluster.layoutVersion) return true;
  let matcher: Re2.RE2JS | undefined;
  let leftSteps = MAX_STEPS;
  for (const [name, createdAt] of cluster.topicCreations) {
    if (createdAt <= matches.layoutVersion) continue;
    if (leftSteps < 0) return false;
    matcher ??= compilePattern(pattern);
    leftSteps -= name.length * matcher.programSize();
    if (matcher.matches(name)) {
      if (!memory.admit(MATCH_BYTES, true)) return false;
      matches.topicNames.add(name);
    }
    matches.layoutVersion = createdAt;
  }
  for (const name of matches.topicNames) if (!cluster.topicsByName.has(name)) matches.topicNames.delete(name);
  matches.layoutVersion = cluster.layoutVersion;
  return true;
}
