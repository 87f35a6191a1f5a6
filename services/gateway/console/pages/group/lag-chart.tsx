import type { VNode } from 'preact';
import { formatClock, formatNumber, roundStep } from '../../format.ts';
import { GROUP_INTERVAL_MS } from '../../limits.ts';
import { Empty } from '../../ui/layout.tsx';

export interface LagPoint {
  readonly atMs: number;
  readonly lag: number;
}

const MIN_SPAN_MS = 60_000;
/** No line is drawn across a longer silence, such as that of a hidden tab. */
const MAX_GAP_MS = 4 * GROUP_INTERVAL_MS;
const GRID_LINES = [4, 3, 2, 1, 0];

/** The plot is 100 by 100 and is stretched to fit. Its labels are HTML, so they keep their size. */
export function LagChart({ points }: { readonly points: readonly LagPoint[] }): VNode {
  const [first, last] = [points[0], points.at(-1)];
  if (first === undefined || last === undefined)
    return <Empty title="The lag is not known">A partition has no leader that answers.</Empty>;
  const lags = points.map(({ lag }) => lag);
  const step = roundStep(Math.max(...lags) / 4);
  const spanMs = Math.max(MIN_SPAN_MS, last.atMs - first.atMs);
  const x = ({ atMs }: LagPoint): string => ((100 * (atMs - first.atMs)) / spanMs).toFixed(2);
  const y = ({ lag }: LagPoint): string => (100 - (25 * lag) / step).toFixed(2);

  let [line, area] = ['', ''];
  for (const [index, point] of points.entries()) {
    const isStart = point.atMs - (points[index - 1]?.atMs ?? -Infinity) > MAX_GAP_MS;
    const isEnd = (points[index + 1]?.atMs ?? Infinity) - point.atMs > MAX_GAP_MS;
    const place = `${x(point)} ${y(point)}`;
    line += `${isStart ? `M${place}` : ''}L${place}`;
    area += `${isStart ? `M${x(point)} 100` : ''}L${place}${isEnd ? 'V100Z' : ''}`;
  }
  return (
    <figure class="chart">
      <div class="chart-y" aria-hidden="true">
        {GRID_LINES.map((index) => (
          <span key={index}>{formatNumber(index * step)}</span>
        ))}
      </div>
      <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
        <path class="grid" d={GRID_LINES.map((index) => `M0 ${25 * index}H100`).join('')} />
        <path class="area" d={area} />
        <path class="line" d={line} />
        <path class="dot" d={`M${x(last)} ${y(last)}h0`} />
      </svg>
      <div class="chart-x" aria-hidden="true">
        {[0, 0.5, 1].map((part) => (
          <span key={part}>{formatClock(first.atMs + part * spanMs)}</span>
        ))}
      </div>
      <figcaption class="muted">
        Since {formatClock(first.atMs)} the lag has gone from {formatNumber(first.lag)} to{' '}
        {formatNumber(last.lag)}. Its lowest was {formatNumber(Math.min(...lags))}, and its highest{' '}
        {formatNumber(Math.max(...lags))}.
      </figcaption>
    </figure>
  );
}
