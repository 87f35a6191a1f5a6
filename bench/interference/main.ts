/**
 * `npm run bench:interference` measures what a noisy neighbour does to a cluster and its other clients.
 *
 * On three brokers, a bystander sends 300 records of 1 KiB a second at acks=all, and reads them. It is measured for
 * three quiet seconds, and then while another process disturbs the cluster:
 * - cold-read reads 2 GiB that are not in the page cache.
 * - compaction has every broker compact 192 MiB of 100 B records.
 * - disk-limit writes at acks=all, as fast as it can, for 6 s. It fails if no writer had to wait. Slowing the disk
 *   for it takes root, and the blkio controller of cgroup v1.
 * - frozen-broker stops a broker for 4.5 s, to show that the checks can fail.
 *
 * A tap in front of the controller times the heartbeats. In the first three parts, a gap of over 1 s, a fencing or
 * an ISR shrink fails the benchmark.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { markdownTable } from '../../test/support/table.ts';
import { begin, formatSpread, pickParts, sharedFlags } from '../growth/command.ts';
import { stockShape } from '../growth/records.ts';
import { syncFileSystem } from '../growth/system.ts';
import { count } from '../options.ts';
import { runMain } from '../session.ts';
import { Bystander, BYSTANDER_TOPIC, type Latency, RECORDS_PER_SECOND } from './bystander.ts';
import {
  coldRead,
  compaction,
  diskLimit,
  type Evidence,
  frozenBroker,
  type Preparation,
} from './disturbances.ts';
import {
  BROKER_COUNT,
  type Health,
  MAX_HEARTBEAT_GAP_MS,
  Rig,
  stockLimits,
  sum,
  tightLimits,
} from './rig.ts';

const usage = `Usage: npm run bench:interference -- [options]

  --part NAME              repeatable; cold-read, compaction, disk-limit or frozen-broker (default: all)
  --runs N                 runs of each part (default 3). frozen-broker, which tests the checks, runs once
  --percent N              the size of each disturbance, as a share of the full one (default 100)
  --disk-mib-per-second N  in disk-limit, throttle each broker's writes, for a disk that outruns the CPU.
                           It needs root and the blkio controller of cgroup v1
  --stock-limits           leave replica.lag.time.max.ms and log.max.unflushed.bytes at their defaults, not at
                           3 s and 64 MiB
  --json FILE              also write every run's figures to FILE

The exit code is 1 if a record is wrong, a disturbance cannot be shown to have happened, a heartbeat is late,
a broker is fenced or an ISR shrinks.`;

const WARM_UP_MS = 4000;
const QUIET_MS = 3000;

const parts: Record<string, { readonly prepare: Preparation; readonly isControl?: true }> = {
  'cold-read': { prepare: coldRead },
  compaction: { prepare: compaction },
  'disk-limit': { prepare: diskLimit },
  'frozen-broker': { prepare: frozenBroker, isControl: true },
};

interface Phase extends Latency, Health {
  readonly seconds: number;
  readonly evidence: Evidence;
}

interface Run {
  readonly quiet: Phase;
  readonly disturbed: Phase;
}

async function measurePhase(rig: Rig, bystander: Bystander, act: () => Promise<Evidence>): Promise<Phase> {
  const healthSince = await rig.watchHealth();
  const acting = act();
  const latency = await bystander.during(acting);
  const seconds = latency.recordCount / RECORDS_PER_SECOND;
  return { seconds, ...latency, ...(await healthSince()), evidence: await acting };
}

function table(name: string, runs: readonly Run[]): string {
  const columns = [runs.map(({ quiet }) => quiet), runs.map(({ disturbed }) => disturbed)];
  const row = (label: string, decimals: number, pick: (phase: Phase) => number | undefined): string[] => [
    label,
    ...columns.map((phases) =>
      formatSpread(
        phases.flatMap((phase) => pick(phase) ?? []),
        decimals,
      ),
    ),
  ];
  const total = (label: string, pick: (phase: Phase) => number): string[] => [
    label,
    ...columns.map((phases) => String(sum(phases.map(pick)))),
  ];
  const ratios = runs.map(({ quiet, disturbed }) => disturbed.p99Ms / quiet.p99Ms);
  return markdownTable(
    [name, 'Quiet', 'Disturbed'],
    [
      row('Length, s', 1, ({ seconds }) => seconds),
      ...Object.keys(runs[0]?.disturbed.evidence ?? {}).map((label) =>
        row(label, 0, ({ evidence }) => evidence[label]),
      ),
      row('Bystander, median, ms', 1, ({ p50Ms }) => p50Ms),
      row('Bystander, p99, ms', 1, ({ p99Ms }) => p99Ms),
      ['Bystander, p99 over the quiet one', '', formatSpread(ratios, 1)],
      row('Bystander, longest, ms', 0, ({ maxMs }) => maxMs),
      row('Longest heartbeat gap, ms', 0, ({ longestHeartbeatGapMs }) => longestHeartbeatGapMs),
      total('Fencings, all runs', ({ fencingCount }) => fencingCount),
      total('ISR shrinks, all runs', ({ isrShrinkCount }) => isrShrinkCount),
    ],
  );
}

/** What went wrong in a part. In the control, each fault must show. */
function complaints(runs: readonly Run[], isControl: boolean): string[] {
  const phases = runs.flatMap(({ quiet, disturbed }) => (isControl ? [disturbed] : [quiet, disturbed]));
  const faults = {
    'a late heartbeat': phases.some((phase) => phase.longestHeartbeatGapMs > MAX_HEARTBEAT_GAP_MS),
    'a fencing': phases.some((phase) => phase.fencingCount > 0),
    'an ISR shrink': phases.some((phase) => phase.isrShrinkCount > 0),
  };
  return Object.entries(faults)
    .filter(([, wasSeen]) => wasSeen !== isControl)
    .map(([fault]) => (isControl ? `the checks missed ${fault}` : `there was ${fault}`));
}

await runMain(async () => {
  const { values } = parseArgs({
    options: {
      ...sharedFlags,
      percent: { type: 'string' },
      'disk-mib-per-second': { type: 'string' },
      'stock-limits': { type: 'boolean', default: false },
    },
  });
  if (values.help) {
    console.log(usage);
    return;
  }
  const runCount = count('--runs', values.runs, 100) ?? 3;
  const percent = count('--percent', values.percent, 1000) ?? 100;
  const diskMiBPerSecond = count('--disk-mib-per-second', values['disk-mib-per-second'], 100_000);
  // The control comes last whatever the order of the flags, since it moves leaders.
  const picked = pickParts(parts, values.part).sort(
    ([, a], [, b]) => Number(a.isControl ?? 0) - Number(b.isControl ?? 0),
  );
  const limits = values['stock-limits'] ? stockLimits : tightLimits;
  const save = begin({ runs: runCount, percent, diskMiBPerSecond, ...limits }, values.json);
  const disk =
    diskMiBPerSecond === undefined
      ? 'is not throttled'
      : `is throttled to ${diskMiBPerSecond} MiB/s a broker`;
  console.log(`Runs: ${runCount}. In disk-limit the disk ${disk}.`);

  const failures: string[] = [];
  await Rig.use(limits, async (rig) => {
    await rig.createTopic(stockShape, { name: BYSTANDER_TOPIC });
    const bystander = await Bystander.open(rig.cluster.bootstrap, BROKER_COUNT);
    try {
      await bystander.during(sleep(WARM_UP_MS));
      for (const [name, { prepare, isControl = false }] of picked) {
        const ready = await prepare(rig, { share: percent / 100, diskMiBPerSecond });
        const runs: Run[] = [];
        while (runs.length < (isControl ? 1 : runCount)) {
          const disturbance = await ready();
          for (const folder of rig.dataDirs) await syncFileSystem(folder);
          const quiet = await measurePhase(rig, bystander, () => sleep(QUIET_MS, {}));
          const disturbed = await measurePhase(rig, bystander, () => disturbance.disturb());
          await disturbance.finish();
          runs.push({ quiet, disturbed });
        }
        console.log(`\n${table(name, runs)}`);
        save(name, runs);
        failures.push(...complaints(runs, isControl).map((complaint) => `In ${name} ${complaint}.`));
      }
    } finally {
      await bystander.close();
    }
  });
  if (failures.length > 0) throw new Error(failures.join('\n'));
});
