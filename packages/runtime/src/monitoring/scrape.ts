import { Mutex } from '../core/mutex.ts';
import { type NamedResource, NamedSeries } from './audience.ts';
import type { Family } from './family.ts';

export const METRICS_CONTENT_TYPE = 'text/plain; version=0.0.4; charset=utf-8';

type Collect = () => readonly Family[] | Promise<readonly Family[]>;

/** One collection of series, which the scrapes that asked at the same time share. */
export interface Collected {
  /** The topics and groups that the series name. */
  readonly resources: readonly NamedResource[];
  /** The text of a scrape by someone who may describe these of `resources`, with the process's own series. */
  textFor(visible: readonly boolean[]): Promise<string>;
}

export function collector(collect: Collect): () => Promise<Collected> {
  return inRounds(async () => {
    const { render } = await import('./prometheus.ts');
    const series = new NamedSeries(await collect());
    // Formatting can take seconds, so those who see the same series share a text.
    const texts = new Map<string, Promise<string>>();
    return {
      resources: series.resources,
      textFor(visible) {
        const key = visible.map(Number).join('');
        const text = texts.get(key) ?? render(series.only(visible));
        texts.set(key, text);
        return text;
      },
    };
  });
}

/** Returns a function that gives the text of a scrape that anyone may see. */
export function scraper(collect: Collect): () => Promise<string> {
  const next = collector(collect);
  return async () => (await next()).textFor([]);
}

/**
 * Has one run of `task` in progress at most, however many ask. Callers that arrive during a run share the next one,
 * so nobody gets a result that is older than their call.
 */
export function inRounds<T>(task: () => Promise<T>): () => Promise<T> {
  const mutex = new Mutex();
  let next: Promise<T> | undefined;
  const runNext = (): Promise<T> => {
    next = undefined;
    return task();
  };
  return () => (mutex.taskCount === 0 ? mutex.run(task) : (next ??= mutex.run(runNext)));
}
