import { useEffect, useRef, useState } from 'preact/hooks';
import { asProblem, type Problem, request } from '../api/request.ts';
import { OVERDUE_MS, RETRY_INTERVAL_MS } from '../limits.ts';
import { Store, useStore } from '../store.ts';

const isVisible = new Store(!document.hidden);
document.addEventListener('visibilitychange', () => isVisible.set(!document.hidden));

export interface Polled<Data> {
  /** The last answer. It stays through failures that may pass, and until the answer for a new key is there. */
  readonly data?: Data | undefined;
  readonly problem?: Problem;
  /** When `data` came, if the refresh after it has failed or is overdue. */
  readonly staleAtMs?: number | undefined;
}

export interface PollOptions {
  /** The least time from an answer to the next request. Without it, one answer is enough. */
  readonly intervalMs?: number;
  /** Asks anew when it changes. */
  readonly key?: string | number;
  /** The answer may be slow by design, so its slowness is no reason to ask less often. */
  readonly isLongPoll?: boolean;
}

/** Keeps asking, one request at a time, while the component is mounted and the tab can be seen. */
export function usePoll<Data>(
  load: (signal: AbortSignal, last: Data | undefined) => Promise<Data>,
  { intervalMs, key = '', isLongPoll = false }: PollOptions = {},
): Polled<Data> {
  const [polled, setPolled] = useState<Polled<Data>>({});
  const last = useRef<{ data: Data; key: string | number; atMs: number } | undefined>(undefined);
  const isShown = useStore(isVisible);

  useEffect(() => {
    if (!isShown || (intervalMs === undefined && last.current?.key === key)) return undefined;
    const stop = new AbortController();
    let timer: number | undefined;
    const markStale = (): void => setPolled((shown) => ({ ...shown, staleAtMs: last.current?.atMs }));
    const ask = (): void => {
      const startMs = performance.now();
      if (intervalMs !== undefined && !isLongPoll) timer = setTimeout(markStale, OVERDUE_MS);
      const succeed = (data: Data): void => {
        if (stop.signal.aborted) return;
        clearTimeout(timer);
        last.current = { data, key, atMs: Date.now() };
        setPolled({ data });
        // A gateway that is slow to answer gets as long again to itself.
        const tookMs = isLongPoll ? 0 : performance.now() - startMs;
        if (intervalMs !== undefined) timer = setTimeout(ask, Math.max(intervalMs, tookMs));
      };
      const fail = (error: unknown): void => {
        if (stop.signal.aborted) return;
        clearTimeout(timer);
        const problem = asProblem(error);
        if (!problem.isRetriable || last.current?.key !== key) last.current = undefined;
        setPolled({ data: last.current?.data, problem, staleAtMs: last.current?.atMs });
        // A topic may yet be created, or a permission granted.
        if (intervalMs !== undefined || problem.isRetriable) timer = setTimeout(ask, RETRY_INTERVAL_MS);
      };
      (async () => load(stop.signal, last.current?.data))().then(succeed, fail);
    };
    ask();
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [key, isShown]);

  return polled;
}

/** Keeps asking the API for `path`. */
export function useGet<Data>(path: string, intervalMs: number): Polled<Data> {
  return usePoll((signal) => request<Data>(path, { signal }), { intervalMs, key: path });
}
