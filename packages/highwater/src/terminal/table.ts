import stringWidth from 'string-width';
import { printable } from './output.ts';

/** Null is shown as a dash, and so is an empty list. */
export type Cell = string | number | null | readonly (string | number)[];

/** A column's heading, and its cell for a row. Numbers, and columns that say `right`, are aligned to the right. */
export type Column<Row> = readonly [heading: string, cell: (row: Row) => Cell, align?: 'right'];

const GAP = '  ';

/** The lines of a table, with the headings first. Cells may hold any text. */
export function table<Row>(rows: readonly Row[], columns: readonly Column<Row>[]): string[] {
  const padded = columns.map(([heading, cellOf, align]) => {
    const cells = rows.map(cellOf);
    const isRight = align === 'right' || cells.some((cell) => typeof cell === 'number');
    const texts = [heading, ...cells.map(textOf)].map((text) => ({ text, width: stringWidth(text) }));
    const columnWidth = texts.reduce((widest, { width }) => Math.max(widest, width), 0);
    return texts.map(({ text, width }) => {
      const padding = ' '.repeat(columnWidth - width);
      return isRight ? padding + text : text + padding;
    });
  });
  return Array.from({ length: rows.length + 1 }, (_, line) =>
    padded
      .map((column) => column[line])
      .join(GAP)
      .trimEnd(),
  );
}

/** Names and values, one pair to a line. */
export function fields(pairs: readonly (readonly [name: string, value: Cell])[]): string[] {
  const width = Math.max(...pairs.map(([name]) => name.length));
  return pairs.map(([name, value]) => name.padEnd(width) + GAP + textOf(value));
}

function textOf(cell: Cell): string {
  const text = typeof cell === 'object' ? (cell?.join(',') ?? '') : String(cell);
  return text === '' ? '-' : printable(text);
}
