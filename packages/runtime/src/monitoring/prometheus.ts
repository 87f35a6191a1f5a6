/** The one file that uses prom-client. It is loaded by the first scrape, and measures the process from then on. */
import { collectDefaultMetrics, type Metric, Registry } from 'prom-client';
import manifest from '../../../../package.json' with { type: 'json' };
import { logSink } from '../log-sink.ts';
import { counter, type Family, gauge } from './family.ts';

/** Gauges that are named like counters, which prom-client has deprecated and promtool objects to. */
const MISNAMED = ['handles', 'requests', 'resources'].map((kind) => `nodejs_active_${kind}_total`);

const processRegistry = new Registry();
collectDefaultMetrics({ register: processRegistry });
for (const name of MISNAMED) processRegistry.removeSingleMetric(name);

/** Families of one name, such as those of several brokers in one process, become one. */
export async function render(families: readonly Family[]): Promise<string> {
  const byName = new Map<string, Family>();
  for (const family of [...families, ...processFamilies()]) {
    const earlier = byName.get(family.name);
    byName.set(family.name, earlier ? { ...earlier, values: earlier.values.concat(family.values) } : family);
  }
  const registry = new Registry();
  for (const family of byName.values()) {
    if (family.values.length > 0) registry.registerMetric(asMetric(family));
  }
  return `${await registry.metrics()}\n${await processRegistry.metrics()}`;
}

/**
 * A registry asks nothing else of a metric, and this spares it a hash of each series' labels. It formats
 * `sharedLabels` once for each object, however many series have them.
 */
function asMetric(family: Family): Metric {
  const get = (): object => ({
    ...family,
    values: family.values.map(({ metricName, labels, value }) => ({
      metricName,
      sharedLabels: labels,
      value,
    })),
  });
  return { name: family.name, get } as unknown as Metric;
}

function processFamilies(): Family[] {
  return [
    gauge('highwater_build_info', 'The version that is running.', [[{ version: manifest.version }, 1]]),
    counter(
      'highwater_event_loop_busy_seconds_total',
      'Time that the event loop spent working. At a rate near 1, the process is saturated.',
      performance.eventLoopUtilization().active / 1000,
    ),
    counter(
      'highwater_dropped_log_lines_total',
      'Log lines that standard error did not take.',
      logSink.droppedLineCount,
    ),
  ];
}
