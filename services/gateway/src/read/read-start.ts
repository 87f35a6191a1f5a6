import type { OffsetQuery } from '@highwater/client';
import { parseOffsetQuery, TimeError } from '@highwater/record-formats';
import { invalidParameter } from '../problem.ts';
import { type Cursor, decodeCursor } from './cursor.ts';

const OFFSET_ADVICE = ' To start at an offset, give "partition" and "offset".';

export interface StartParameters {
  readonly from?: string | number;
  readonly cursor?: string;
  readonly partition?: number;
  readonly offset?: number;
  readonly partitions?: readonly number[];
}

export type ReadStart =
  | { readonly kind: 'cursor'; readonly cursor: Cursor }
  | { readonly kind: 'offset'; readonly partition: number; readonly offset: number }
  /** Without `partitions`: all of them. */
  | {
      readonly kind: 'lookup';
      readonly query: OffsetQuery;
      readonly partitions: readonly number[] | undefined;
    };

/** Decides where a read starts. Parameters that contradict each other are refused, not ranked. */
export function parseStart({ from, cursor, partition, offset, partitions }: StartParameters): ReadStart {
  const starts = Object.entries({ from, cursor, offset }).filter(([, value]) => value !== undefined);
  if (starts.length > 1) {
    const names = starts.map(([name]) => `"${name}"`).join(' and ');
    throw invalidParameter(
      `${names} each say where to start. Give only one; after the first read, "cursor".`,
    );
  }
  if (partition !== undefined && partitions !== undefined) {
    throw invalidParameter('Give "partition" or "partitions", not both.');
  }
  if (offset !== undefined) {
    if (partition === undefined)
      throw invalidParameter('"offset" needs "partition": each partition has its own offsets.');
    return { kind: 'offset', partition, offset };
  }
  const chosen = partition === undefined ? partitions && [...new Set(partitions)] : [partition];
  if (cursor === undefined)
    return {
      kind: 'lookup',
      query: parseFrom(from ?? 'earliest', 'from', OFFSET_ADVICE),
      partitions: chosen,
    };

  const decoded = decodeCursor(cursor);
  if (chosen !== undefined && !coversExactly(decoded, chosen)) {
    throw invalidParameter(
      'The cursor covers other partitions than those given. It remembers its own: leave them out.',
    );
  }
  return { kind: 'cursor', cursor: chosen === undefined ? decoded : { ...decoded, pinned: true } };
}

function coversExactly({ positions }: Cursor, partitions: readonly number[]): boolean {
  const wanted = new Set(partitions);
  return positions.length === wanted.size && positions.every(({ partition }) => wanted.has(partition));
}

/** `parseOffsetQuery` for the request's parameter `name`. */
export function parseFrom(from: string | number, name: string, advice = ''): OffsetQuery {
  try {
    return parseOffsetQuery(from, name);
  } catch (error) {
    throw error instanceof TimeError ? invalidParameter(error.message + advice) : error;
  }
}
