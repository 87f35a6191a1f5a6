import { Command } from 'commander';
import { flag, jsonFlag } from '../flags/common.ts';
import { addExamples, type Example } from '../terminal/commander.ts';
import { lazily } from './client-command.ts';

const EXAMPLES: readonly Example[] = [
  ["List a partition's batches, and check them", 'highwater log dump data/broker-1/partitions/orders-0.*'],
  [
    "Print one segment's records",
    `highwater log dump data/broker-1/partitions/orders-0.*/00000000000000000000.log --records --json | jq 'select(.type == "record")'`,
  ],
];

export function logCommand(): Command {
  const dump = new Command('dump')
    .description('list and check the batches on disk, changing nothing; exits with 2 if any is damaged')
    .argument('<path>', "a segment's .log file, or a partition's folder")
    .addOption(flag('--records', 'also print each record'))
    .addOption(jsonFlag('print a JSON object on each line, for scripts'))
    .action(lazily(async () => (await import('../dump/dump-log.ts')).dumpLog));
  const log = new Command('log').description("look into a broker's files");
  return addExamples(log.addCommand(addExamples(dump, EXAMPLES)), EXAMPLES.slice(0, 1));
}
