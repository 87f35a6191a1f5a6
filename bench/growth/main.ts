/**
 * `npm run bench:growth` measures what ten times the log, partitions, groups or connections costs. It needs 24 GiB
 * in TMPDIR, and a limit of over 5,000 open files.
 *
 * A small and a large server of one broker each take turns. Both are warmed with the same work, a ratio is taken
 * within each run, and every answer is checked.
 * - log: one partition of 2 and of 20 GiB, in 16 KiB batches. The small server first writes and deletes 18 GiB. The
 *   work is appends, 400 random seeks of each kind a run, and restarts with nothing cached.
 * - partitions: set-up lasts until each holds a record, and the work is five more in each.
 * - groups: set-up lasts until each is stable with one member, and the work is five heartbeats and commits in each.
 * - connections: set-up lasts until each has negotiated versions, and the work is two records on each.
 *
 * A seek's time is the mean, since a median would hide the seeks that load an index. Private memory is RssAnon.
 * Set-up is linear work of under a second, so its ratio falls on either side of ten.
 */
import { statfsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { parseArgs } from 'node:util';
import { count } from '../options.ts';
import { runMain } from '../session.ts';
import { begin, pickParts, sharedFlags } from './command.ts';
import { connections } from './connections.ts';
import { type Kind, measureCrowd } from './crowd.ts';
import { groups } from './groups.ts';
import { measureLog } from './log.ts';
import { GROWTH_FACTOR, type Samples } from './pair.ts';
import { partitions } from './partitions.ts';
import { MIB } from './system.ts';

const usage = `Usage: npm run bench:growth -- [options]

  --part NAME  repeatable; log, partitions, groups or connections (default: all four)
  --runs N     runs on each server (default 5)
  --percent N  the size, as a share of the full one (default 100). At 100 the large server has
               a log of 20 GiB, 3,000 partitions, 3,000 groups or 5,000 connections
  --json FILE  also write every run's figures to FILE

A wrong record or answer ends it with exit code 1. A missed target is only marked in its table.`;

interface Part {
  readonly title: string;
  /** Of the small server, at 100 percent. */
  readonly fullSize: number;
  measure(size: number, runs: number): Promise<Samples>;
}

function crowdPart(title: string, fullSize: number, kind: Kind): Part {
  return { title, fullSize, measure: (size, runs) => measureCrowd(kind, size, runs) };
}

function checkRoom(neededMiB: number): void {
  const { bavail, bsize } = statfsSync(tmpdir());
  if (bavail * bsize < neededMiB * MIB)
    throw new Error(`The logs need ${neededMiB} MiB in ${tmpdir()}. Set TMPDIR, or a lower --percent.`);
}

const parts: Record<string, Part> = {
  log: {
    title: 'Log, MiB',
    fullSize: 2048,
    measure(sizeMiB, runs) {
      checkRoom((GROWTH_FACTOR + 2) * sizeMiB);
      return measureLog(sizeMiB, runs);
    },
  },
  partitions: crowdPart('Partitions', 300, partitions),
  groups: crowdPart('Groups', 300, groups),
  connections: crowdPart('Connections', 500, connections),
};

await runMain(async () => {
  const { values } = parseArgs({ options: { ...sharedFlags, percent: { type: 'string' } } });
  if (values.help) {
    console.log(usage);
    return;
  }
  const runs = count('--runs', values.runs, 100) ?? 5;
  const percent = count('--percent', values.percent, 1000) ?? 100;
  const picked = pickParts(parts, values.part);
  const save = begin({ runs, percent }, values.json);
  console.log(`Runs: ${runs}. A ratio is the large server's figure over the small one's, within a run.`);
  for (const [name, part] of picked) {
    const small = Math.ceil((part.fullSize * percent) / 100);
    const sizes = [small, small * GROWTH_FACTOR];
    const startMs = performance.now();
    const samples = await part.measure(small, runs);
    const elapsedSeconds = Math.round((performance.now() - startMs) / 1000);
    const headings = sizes.map((size) => size.toLocaleString('en'));
    console.log(`\n${samples.table(part.title, headings)}\n\nThis part took ${elapsedSeconds} s.`);
    save(name, { sizes, elapsedSeconds, rows: samples.rows() });
  }
});
