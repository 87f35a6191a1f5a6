import { expect, test } from 'vitest';
import { drawChart } from '../chart.ts';
import { parseOptions } from '../options.ts';
import { formatTable, spread, summarize } from '../report.ts';
import type { Figures } from '../trial.ts';
import { baseline } from '../workloads.ts';

function figures(readyMs: number): Partial<Figures> {
  return {
    produceMiBPerSecond: 1,
    consumeMiBPerSecond: 1,
    produceServerCpu: 1,
    consumeServerCpu: 1,
    produceClientCpu: 1,
    consumeClientCpu: 1,
    peakMemoryMiB: 1,
    warmUpSeconds: 2,
    readyMs,
  };
}

test('the median is the middle value, or the mean of the middle two', () => {
  expect(spread([100, 9, 20])).toEqual({ median: 20, min: 9, max: 100 });
  expect(spread([4, 1, 10, 2])).toEqual({ median: 3, min: 1, max: 10 });
  expect(spread([])).toBeUndefined();
});

test("the ratio is Highwater's median over Kafka's", () => {
  const summary = summarize({ kafka: [4000, 5000, 9000].map(figures), highwater: [400, 600].map(figures) });
  expect(formatTable('title', summary)).toMatch(
    /first record, ms +\| 5000 \(4000 to 9000\) +\| 500 \(400 to 600\) +\| 0\.10 /,
  );
});

test('the chart shows a loss as one, whichever way its figure counts', () => {
  const runs = {
    kafka: [{ produceMiBPerSecond: 2, consumeMiBPerSecond: 1, latencyP99Ms: 1, peakMemoryMiB: 4 }],
    highwater: [{ produceMiBPerSecond: 1, consumeMiBPerSecond: 3, latencyP99Ms: 2, peakMemoryMiB: 1 }],
  };
  const result = { workload: baseline, sizeMiB: 1, offeredMiBPerSecond: 1, runs, summary: summarize(runs) };
  const bars = drawChart([result]).matchAll(/<rect x.* fill="(.*)"\/>\n<text.*>(.*)</g);
  expect([...bars].map(([, fill, ratio]) => `${ratio} ${fill}`)).toEqual([
    '0.50 #d9822b',
    '3.00 #1f6fb2',
    '2.00 #d9822b',
    '0.25 #1f6fb2',
  ]);
});

test('one server alone has no ratio', () => {
  expect(summarize({ kafka: [], highwater: [figures(1)] }).readyMs.ratio).toBeUndefined();
});

test('--quick shrinks only what is not given', () => {
  expect(parseOptions(['--quick'])).toMatchObject({ runs: 1, workloads: [{ name: 'baseline' }] });
  expect(parseOptions(['--quick', '--runs=2', '--size-mib=8'])).toMatchObject({
    runs: 2,
    sizeMiB: 8,
  });
});

test.each([
  ['--runs=0', /--runs must be/],
  ['--size-mib=1.5', /--size-mib must be/],
  ['--workload=nope', /no workload "nope"/],
  ['--server=nope', /--server must be/],
])('%s is refused', (flag, message) => {
  expect(() => parseOptions([flag])).toThrow(message);
});
