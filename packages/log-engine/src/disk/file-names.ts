import { join } from 'node:path';

/** The segment that compaction is writing. */
export const CLEANED_FILE = 'cleaned.tmp';

/** In the order of removal: a crash must not leave indexes that suggest a lost segment. */
export const SEGMENT_FILE_KINDS = ['txnindex', 'producers', 'timeindex', 'index', 'log'] as const;
export type SegmentFileKind = (typeof SEGMENT_FILE_KINDS)[number];

export function segmentFilePath(folder: string, baseOffset: number, kind: SegmentFileKind): string {
  return join(folder, `${String(baseOffset).padStart(20, '0')}.${kind}`);
}

export function parseSegmentFileName(
  name: string,
): { baseOffset: number; kind: SegmentFileKind } | undefined {
  const match = /^(\d{20})\.([a-z]+)$/.exec(name);
  const kind = SEGMENT_FILE_KINDS.find((candidate) => candidate === match?.[2]);
  return kind && { baseOffset: Number(match?.[1]), kind };
}
