/** Draws every workload's ratios as an SVG: a row for each workload, and a column of bars for each figure. */
import { headlineFigures, type Result } from './report.ts';

type Figure = keyof typeof headlineFigures;

const LABEL_WIDTH = 116;
const COLUMN_WIDTH = 132;
/** The rest of a column is for the number at the bar's end. */
const MAX_BAR_WIDTH = 88;
const HEADING_HEIGHT = 72;
const ROW_HEIGHT = 22;
const BAR_HEIGHT = 14;
const COLOURS = { ahead: '#1f6fb2', behind: '#d9822b', ink: '#1f2328', faint: '#656d76' };

const figures = Object.keys(headlineFigures) as Figure[];
const middleOf = (row: number): number => HEADING_HEIGHT + (row + 0.5) * ROW_HEIGHT;

function text(x: number, y: number, content: string, attributes = ''): string {
  return `<text x="${x.toFixed(1)}" y="${y + 4}" ${attributes}>${content}</text>`;
}

function column(figure: Figure, results: readonly Result[]): string[] {
  const left = LABEL_WIDTH + figures.indexOf(figure) * COLUMN_WIDTH;
  const isMoreBetter = figure.endsWith('MiBPerSecond');
  const ratios = results.map(({ summary }) => summary[figure].ratio);
  const unitWidth = MAX_BAR_WIDTH / Math.max(1, ...ratios.map((ratio) => ratio ?? 0));
  const bars = ratios.flatMap((ratio, row) => {
    if (ratio === undefined) return [];
    const fill = (isMoreBetter ? ratio >= 1 : ratio <= 1) ? COLOURS.ahead : COLOURS.behind;
    const top = middleOf(row) - BAR_HEIGHT / 2;
    const width = (ratio * unitWidth).toFixed(1);
    return [
      `<rect x="${left}" y="${top}" width="${width}" height="${BAR_HEIGHT}" fill="${fill}"/>`,
      text(left + Math.max(ratio, 1) * unitWidth + 5, middleOf(row), ratio.toFixed(2)),
    ];
  });
  const kafkaLine = `M${(left + unitWidth).toFixed(1)} ${HEADING_HEIGHT}v${results.length * ROW_HEIGHT}`;
  return [
    text(left, HEADING_HEIGHT - 28, headlineFigures[figure], 'font-weight="bold"'),
    text(left, HEADING_HEIGHT - 13, `${isMoreBetter ? 'more' : 'less'} is better`, `fill="${COLOURS.faint}"`),
    ...bars,
    `<path d="${kafkaLine}" stroke="${COLOURS.ink}"/>`,
  ];
}

export function drawChart(results: readonly Result[]): string {
  const width = LABEL_WIDTH + figures.length * COLUMN_WIDTH;
  const height = HEADING_HEIGHT + (results.length + 0.5) * ROW_HEIGHT;
  const style = `font-family="sans-serif" font-size="12" fill="${COLOURS.ink}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" ${style}>`,
    '<rect width="100%" height="100%" fill="white"/>',
    text(8, 16, 'Highwater over Apache Kafka. The line is Kafka, and a bar is orange where Kafka is ahead.'),
    ...results.map(({ workload }, row) => text(8, middleOf(row), workload.name)),
    ...figures.flatMap((figure) => column(figure, results)),
    '</svg>\n',
  ].join('\n');
}
