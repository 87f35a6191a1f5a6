import { expect, test } from 'vitest';
import { healthOf } from '../src/monitoring/health.ts';
import type { Observation } from '../src/monitoring/observe.ts';

const WELL = { hasControllerContact: true, isDiskFull: false };
const CUT_OFF = { report: { ...WELL, hasControllerContact: false } };
const FULL = { report: { ...WELL, isDiskFull: true } };
const MUTE = { report: null };
const SILENT = { failure: 'It took too long', report: null };
const FENCED = { isFenced: true, report: null };

/** Three brokers, and one partition that the first of its ISR leads. */
function judge(
  brokers: object[],
  isr = [1, 2, 3],
  more: Partial<Observation> = {},
  minIsr: number | null = 2,
) {
  const partition = {
    partition: 0,
    leader: isr[0] ?? null,
    leaderEpoch: 0,
    replicas: [1, 2, 3],
    isr,
    minIsr,
  };
  return healthOf({
    id: 'c',
    featureLevel: 2,
    brokers: [1, 2, 3].map((id) => ({
      ...{ id, host: 'h', port: id, rack: null, isFenced: false, failure: null, report: WELL },
      ...brokers[id - 1],
    })),
    topics: [{ name: 't', id: 'i', isInternal: false, partitions: [partition] }],
    ...more,
  });
}

test.each([
  [[], [1, 2, 3], 'healthy', 'Healthy', undefined],
  [[], [1, 2], 'degraded', '1 partition under-replicated', 'under_replicated'],
  [[{}, {}, FENCED], [1, 2], 'degraded', '1 broker down', 'under_replicated'],
  [[{}, FENCED, FENCED], [1], 'failing', '1 partition refuses writes', 'under_min_isr'],
  [[], [], 'failing', '1 partition offline', 'offline'],
  [[SILENT], [1, 2, 3], 'failing', '1 partition refuses writes', 'leader_unreachable'],
  [[{}, SILENT, SILENT], [1, 2, 3], 'degraded', '2 brokers unreachable', undefined],
  [[CUT_OFF, CUT_OFF, SILENT], [1, 2, 3], 'failing', '1 partition refuses writes', 'follower_unreachable'],
  [[CUT_OFF, CUT_OFF, CUT_OFF], [1, 2, 3], 'failing', 'No active controller', undefined],
  [[CUT_OFF], [1, 2, 3], 'degraded', '1 problem', undefined],
  [[FULL], [1, 2, 3], 'failing', '1 partition refuses writes', 'disk_full'],
  [[{}, FULL], [1, 2, 3], 'degraded', '1 disk full', undefined],
  [[{}, FULL, FULL], [1, 2, 3], 'failing', '1 partition refuses writes', 'disk_full'],
  [[MUTE, MUTE, MUTE], [1, 2, 3], 'unknown', 'Health unknown', undefined],
  [[MUTE, MUTE, CUT_OFF], [1, 2, 3], 'unknown', 'Health unknown', undefined],
  [[MUTE, MUTE], [1, 2, 3], 'healthy', 'Healthy', undefined],
])('brokers %j with the ISR %j are %s: %s', (brokers, isr, status, summary, problem) => {
  const health = judge(brokers, isr);
  expect(health).toMatchObject({ status, summary, isHealthy: status === 'healthy' });
  expect(health.unhealthyPartitions[0]?.problem).toBe(problem);
});

test('what brokers do not tell is null, unless it cannot matter or the caller has found it out', () => {
  const mute = [MUTE, MUTE, MUTE];
  expect(judge(mute, [1], {}, null)).toMatchObject({
    hasActiveController: null,
    underMinIsrCount: null,
    unwritableCount: null,
    underReplicatedCount: 1,
  });
  expect(judge(mute, [1, 2, 3], { hasControllerAnswered: true }, null)).toMatchObject({
    isHealthy: true,
    unwritableCount: 0,
  });
  expect(judge(mute, [1, 2, 3], { hasControllerAnswered: false }).hasActiveController).toBe(false);
  expect(judge([], [1, 2, 3], { unknowns: ['Some topics are hidden'] }).status).toBe('unknown');
});
