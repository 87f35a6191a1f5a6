/**
 * `npm run fuzz` gives each parser in targets/ a million damaged inputs, which takes under an hour on one core.
 *
 *     npm run fuzz -- --target batches --from 5000000 --seeds 100000
 *
 * A seed decides one input: a sound sample with up to four edits, such as a flipped bit or an extreme length. Where
 * a checksum would stop most inputs at the door, it is usually made right again. Coverage does not guide the
 * search.
 *
 * A parser may refuse an input only with its own kind of error, and each target checks what is accepted. Any other
 * error fails the run, and so does a buffer over 8 MiB, a process over 512 MiB or a minute without progress. A
 * failure prints the command that replays it. The handlers behind the parsers get their invalid requests from
 * test/differential.
 */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { parseArgs } from 'node:util';
import { count } from '../../bench/options.ts';
import { runMain } from '../../bench/session.ts';
import { bundleProgram } from '../support/bundle-program.ts';
import { targets } from './targets/index.ts';

const names = Object.keys(targets);
const usage = `Usage: npm run fuzz -- [options]

  --target NAME  repeatable; all of them unless given. One of: ${names.join(', ')}
  --seeds N      inputs for each target (default 1,000,000)
  --from S       the first seed (default 1)`;

const MAX_SILENCE_MS = 60_000;
const workerFile = await bundleProgram('test/fuzz/worker.ts', 'fuzz/worker.js');

/** Prints the target's result, and returns whether it passed. */
async function fuzz(name: string, firstSeed: number, seedCount: number): Promise<boolean> {
  const startMs = performance.now();
  const args = ['--max-semi-space-size=32', workerFile, name, String(firstSeed), String(seedCount)];
  const worker = spawn(process.execPath, args, {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const closed = once(worker, 'close');
  const watchdog = setTimeout(() => worker.kill('SIGKILL'), MAX_SILENCE_MS);
  let progress = { nextSeed: firstSeed, soundCount: 0, peakMiB: 0 };
  for await (const line of createInterface({ input: worker.stdout })) {
    progress = JSON.parse(line);
    watchdog.refresh();
  }
  await closed;
  clearTimeout(watchdog);
  const { nextSeed, soundCount, peakMiB } = progress;
  if (nextSeed < firstSeed + seedCount) {
    const replay = `npm run fuzz -- --target ${name} --from ${nextSeed}`;
    console.log(`${name} ${worker.killed ? 'hung' : 'failed'}. Replay it with: ${replay}`);
    return false;
  }
  const seconds = ((performance.now() - startMs) / 1000).toFixed(0);
  const soundPercent = ((100 * soundCount) / seedCount).toFixed(1);
  console.log(
    `${name} passed ${seedCount} inputs in ${seconds} s and ${peakMiB} MiB. ${soundPercent}% were sound.`,
  );
  return true;
}

await runMain(async () => {
  const { values } = parseArgs({
    options: {
      target: { type: 'string', multiple: true, default: names },
      seeds: { type: 'string' },
      from: { type: 'string' },
      help: { type: 'boolean', default: false },
    },
  });
  if (values.help) return console.log(usage);
  const seedCount = count('--seeds', values.seeds, 2 ** 30) ?? 1_000_000;
  const firstSeed = count('--from', values.from, 2 ** 30) ?? 1;
  const unknown = values.target.find((name) => !names.includes(name));
  if (unknown !== undefined) throw new Error(`There is no target "${unknown}". --help lists them.`);
  for (const name of values.target) if (!(await fuzz(name, firstSeed, seedCount))) process.exitCode = 1;
});
