/** Runs one target's seeds for main.ts, in a process that a hang or a crash can cost. */
import { writeSync } from 'node:fs';
import { trySeeds } from './target.ts';
import { targets } from './targets/index.ts';

const SEEDS_PER_REPORT = 500;
/** Of which about 100 MiB are Node and its young generation. */
const MAX_RESIDENT_MIB = 512;

const [name = '', first, count] = process.argv.slice(2);
const attempt = await targets[name]();
const endSeed = Number(first) + Number(count);
let soundCount = 0;
for (let seed = Number(first); seed < endSeed;) {
  const stepCount = Math.min(SEEDS_PER_REPORT, endSeed - seed);
  soundCount += await trySeeds(attempt, seed, stepCount);
  const peakMiB = Math.round(process.resourceUsage().maxRSS / 1024);
  if (peakMiB > MAX_RESIDENT_MIB) throw new Error(`The process has grown to ${peakMiB} MiB`);
  seed += stepCount;
  writeSync(process.stdout.fd, `${JSON.stringify({ nextSeed: seed, soundCount, peakMiB })}\n`);
}
