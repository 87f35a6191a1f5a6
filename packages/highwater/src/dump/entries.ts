/** What a dump is made of. With `--json` each entry is printed as it is. */
import { isUtf8 } from 'node:buffer';
import * as engine from '@highwater/log-engine';
import { printable, toJson } from '../terminal/output.ts';
import { formatBytes, plural } from '../terminal/units.ts';

export interface BatchEntry {
  readonly type: 'batch';
  /** In bytes from the start of the file. */
  readonly position: number;
  readonly sizeBytes: number;
  readonly baseOffset: number;
  readonly lastOffset: number;
  readonly recordCount: number;
  readonly leaderEpoch: number;
  /** These three are null unless the producer was idempotent. */
  readonly producerId: number | null;
  readonly producerEpoch: number | null;
  readonly baseSequence: number | null;
  /** Null outside a transaction. A marker has its outcome here, and its coordinator's epoch below. */
  readonly transaction: 'records' | 'commit' | 'abort' | null;
  readonly coordinatorEpoch: number | null;
  readonly compression: engine.Compression | null;
  readonly maxTimestamp: number;
  readonly isCrcValid: boolean;
}

export interface Summary {
  readonly type: 'summary';
  segmentCount: number;
  batchCount: number;
  recordCount: number;
  sizeBytes: number;
  damageCount: number;
}

export type Entry =
  | { readonly type: 'segment'; readonly file: string; readonly sizeBytes: number }
  | BatchEntry
  | { readonly type: 'record'; readonly offset: number; readonly timestamp: number }
  | { readonly type: 'damage'; readonly file: string; readonly position: number; readonly message: string }
  | Summary;

export function batchEntry(batch: Buffer, position: number): BatchEntry {
  const hasProducer = engine.producerId(batch) >= 0;
  const isCrcValid = engine.hasValidCrc(batch);
  const marker = isCrcValid ? markerOf(batch) : undefined;
  const holdsTransaction = engine.isTransactional(batch) && !engine.isControl(batch);
  return {
    type: 'batch',
    position,
    sizeBytes: batch.length,
    baseOffset: engine.baseOffset(batch),
    lastOffset: engine.lastOffset(batch),
    recordCount: engine.recordCount(batch),
    leaderEpoch: engine.partitionLeaderEpoch(batch),
    producerId: hasProducer ? engine.producerId(batch) : null,
    producerEpoch: hasProducer ? engine.producerEpoch(batch) : null,
    baseSequence: hasProducer ? engine.baseSequence(batch) : null,
    transaction: marker ? outcomeOf(marker) : holdsTransaction ? 'records' : null,
    coordinatorEpoch: marker?.coordinatorEpoch ?? null,
    compression: engine.compressionOf(batch) ?? null,
    maxTimestamp: engine.maxTimestamp(batch),
    isCrcValid,
  };
}

const outcomeOf = ({ isCommit }: engine.Marker): 'commit' | 'abort' => (isCommit ? 'commit' : 'abort');

/** The file may be anybody's, so a control batch that cannot be read is shown as any other batch is. */
function markerOf(batch: Buffer): engine.Marker | undefined {
  try {
    return engine.readMarker(batch);
  } catch (error) {
    if (error instanceof engine.CorruptBatchError) return undefined;
    throw error;
  }
}

/** As the HTTP API gives it in the format `text`, but with every header that is stored. */
export function recordEntry({
  offset,
  timestampMs: timestamp,
  key,
  value,
  headers,
}: engine.LogRecord): Entry {
  const contents = {
    ...textOrBase64('key', key),
    ...textOrBase64('value', value),
    headers: headers.map((header) => ({ key: header.key, ...textOrBase64('value', header.value) })),
  };
  return { type: 'record', offset, timestamp, ...contents };
}

function textOrBase64(name: string, bytes: Buffer | null): Record<string, string | null> {
  if (bytes === null || isUtf8(bytes)) return { [name]: bytes?.toString() ?? null };
  return { [`${name}Base64`]: bytes.toString('base64') };
}

/** The widths are fixed, since the lines are printed as they come. */
const COLUMNS: readonly (readonly [
  heading: string,
  width: number,
  cell: (batch: BatchEntry) => string | number | null,
])[] = [
  ['POSITION', 10, (batch) => batch.position],
  ['BYTES', 8, (batch) => batch.sizeBytes],
  ['FIRST', 11, (batch) => batch.baseOffset],
  ['LAST', 11, (batch) => batch.lastOffset],
  ['RECORDS', 7, (batch) => batch.recordCount],
  ['EPOCH', 5, (batch) => batch.leaderEpoch],
  [
    'PRODUCER',
    10,
    ({ producerId: id, producerEpoch: epoch }) => (id === null ? null : `${id}/${epoch ?? ''}`),
  ],
  ['SEQUENCE', 10, (batch) => batch.baseSequence],
  [
    'TRANSACTION',
    11,
    ({ transaction, coordinatorEpoch: epoch }) =>
      epoch === null ? transaction : `${transaction ?? ''}/${epoch}`,
  ],
  ['CODEC', 6, (batch) => batch.compression],
  ['LATEST-TIME', 24, (batch) => formatTime(batch.maxTimestamp)],
  ['CRC', 3, (batch) => (batch.isCrcValid ? 'ok' : 'BAD')],
];

/** For people. */
export function describeEntry(entry: Entry): string {
  switch (entry.type) {
    case 'segment': {
      const headings = COLUMNS.map(([heading, width]) => heading.padStart(width)).join('  ');
      return `${printable(entry.file)} (${formatBytes(entry.sizeBytes)})\n${headings}`;
    }
    case 'batch':
      return COLUMNS.map(([, width, cell]) => String(cell(entry) ?? '-').padStart(width)).join('  ');
    case 'record':
      return `    | ${toJson({ ...entry, type: undefined })}`;
    case 'damage':
      return printable(`DAMAGE at byte ${entry.position} of ${entry.file}: ${entry.message}`);
    case 'summary': {
      const { segmentCount, batchCount, recordCount, sizeBytes, damageCount } = entry;
      const verdict = damageCount === 0 ? 'no damage' : `DAMAGED in ${plural(damageCount, 'place')}`;
      const counts = [
        plural(segmentCount, 'segment'),
        plural(batchCount, 'batch', 'batches'),
        plural(recordCount, 'record'),
      ];
      return `${counts.join(', ')}, ${formatBytes(sizeBytes)}: ${verdict}`;
    }
  }
}

/** Null for Kafka's "no timestamp". A producer may have sent a number that is no date. */
function formatTime(timeMs: number): string | number | null {
  const date = new Date(timeMs);
  if (Number.isNaN(date.getTime())) return timeMs;
  return timeMs < 0 ? null : date.toISOString();
}
