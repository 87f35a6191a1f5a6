import type { ProducerHeader } from '@highwater/client';
import { Command } from 'commander';
import { checked, flag, idNumber, jsonFlag, MAX_INT32, targetFlag, wholeNumber } from '../flags/common.ts';
import { addConnectionFlags } from '../flags/connection.ts';
import { LineSet } from '../produce/line-set.ts';
import { addExamples } from '../terminal/commander.ts';
import { keySeparatorFlag, lazily } from './client-command.ts';

const MIB = 1024 * 1024;
/** Holds the JSON of a record of the brokers' default size, even if each of its bytes needs an escape. */
export const DEFAULT_MAX_LINE_BYTES = 8 * MIB;
export const HIGHEST_MAX_LINE_BYTES = 256 * MIB;
/** Long enough for a failover or a broker's restart. */
export const DEFAULT_DELIVERY_TIMEOUT_MS = 60_000;

export function produceCommand(): Command {
  const command = new Command('produce')
    .description('store each line of a file or of standard input as a record')
    .argument('<topic>', 'created if it is missing and the brokers allow that')
    .argument('[file]', 'the input; - is standard input', '-');
  addInputFlags(command);
  addRecordFlags(command);
  addSendingFlags(command);
  addExamples(addConnectionFlags(command), [
    ['Store one record', 'echo hello | highwater produce greetings'],
    ['Follow a log, in order', 'tail -f app.log | highwater produce logs --partition 0'],
    [
      'Store JSON events, keyed by a field',
      'highwater produce orders orders.ndjson --format ndjson --key-field customer.id',
    ],
    ['Copy a topic', 'highwater consume orders --json | highwater produce orders-copy --format records'],
  ]);
  return command.action(lazily(async () => (await import('../produce/produce.ts')).produce));
}

function addInputFlags(command: Command): void {
  const formats =
    'what a line is. lines (the default): a value; ndjson: a value that must be JSON; ' +
    'records: {"key", "value", "headers", ...}, as consume --json prints';
  const skipping = 'leave out this many first lines, and any that are listed after a comma';
  command
    .optionsGroup('Input:')
    .addOption(targetFlag('--format <name>', formats).choices(['lines', 'ndjson', 'records']))
    .addOption(
      targetFlag(
        '--encoding <name>',
        'as in windows-1252 or utf-16le; binary takes any bytes as they are',
      ).default('utf-8'),
    )
    .addOption(
      targetFlag('--skip-lines <count>', skipping, (text) => LineSet.parse(text)).default(new LineSet(), '0'),
    )
    .addOption(
      flag('--max-line-bytes <number>', 'the longest line', wholeNumber(1, HIGHEST_MAX_LINE_BYTES)).default(
        DEFAULT_MAX_LINE_BYTES,
      ),
    );
}

function addRecordFlags(command: Command): void {
  const partition = (text: string): number | 'auto' => (text === 'auto' ? text : idNumber(text));
  const addHeader = (text: string, earlier: ProducerHeader[] = []): ProducerHeader[] => [
    ...earlier,
    checked(parseHeader)(text),
  ];
  command
    .optionsGroup('Records:')
    .addOption(targetFlag('--key <text>', 'the key of every record').conflicts(['keySeparator', 'keyField']))
    .addOption(keySeparatorFlag('what comes before this in a line is its key'))
    .addOption(
      targetFlag('--key-field <name>', 'with ndjson, the field that is the key, as in id or user.id'),
    )
    .addOption(
      targetFlag('--header <name=value>', 'a header for every record; may be repeated').argParser(addHeader),
    )
    .addOption(
      targetFlag(
        '--partition <number>',
        'where every record goes; auto: by its key, whatever a line\'s "partition" says',
        partition,
      ),
    );
}

function addSendingFlags(command: Command): void {
  command
    .optionsGroup('Sending:')
    .addOption(
      flag('--acks <who>', 'who must hold a record: all in-sync replicas, the leader or nobody')
        .choices(['all', '1', '0'])
        .default('all'),
    )
    .addOption(
      flag('--compression <name>', 'how batches are compressed')
        .choices(['none', 'gzip', 'snappy', 'lz4', 'zstd'])
        .default('none'),
    )
    .addOption(
      flag('--delivery-timeout-ms <ms>', 'how long a record is retried', wholeNumber(1, MAX_INT32)).default(
        DEFAULT_DELIVERY_TIMEOUT_MS,
      ),
    )
    .addOption(jsonFlag('print the summary as JSON, on standard output'));
}

function parseHeader(text: string): ProducerHeader {
  const equalsAt = text.indexOf('=');
  if (equalsAt < 1) throw new RangeError('Expected name=value');
  return { key: text.slice(0, equalsAt), value: Buffer.from(text.slice(equalsAt + 1)) };
}
