import { BROKER_SETTINGS } from '@highwater/broker';
import { CONTROLLER_SETTINGS } from '@highwater/controller';
import { ALL_TOPIC_SETTINGS, setting } from '@highwater/metadata';
import { format } from 'prettier';
import { expect, test } from 'vitest';

const code = (text) => (text === '' ? '' : `\`${text}\``);
const shownDefault = ({ defaultText }) => (defaultText === setting.LONG_MAX ? 'never' : code(defaultText));
const table = (header, rows) =>
  [header, header.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
const plainTable = (settings) =>
  table(
    ['Setting', 'Default', 'Meaning'],
    settings.map((one) => [code(one.name), shownDefault(one), one.documentation]),
  );

const topicTable = (settings) =>
  table(
    ['Setting', 'On a broker', 'Default', 'Meaning'],
    settings.map((one) => [
      code(one.name),
      code(one.brokerSetting?.name ?? ''),
      shownDefault(one),
      one.documentation,
    ]),
  );

const brokerOnly = BROKER_SETTINGS.filter(
  (one) => !ALL_TOPIC_SETTINGS.some(({ brokerSetting }) => brokerSetting === one),
);

const NEW_NAMES = ALL_TOPIC_SETTINGS.filter((one) => !one.hasNoEffect && one.levelOf?.(one.defaultText) === 2)
  .map(({ name }) => code(name))
  .join(', ');

const page = `<!-- Generated from the settings. Update it with: npx vitest run test/docs --update -->

# Configuration

Settings have Kafka's names and meanings. Give them with \`--set name=value\`, or in a properties file with
\`--config FILE\`. A name that is not listed here is refused, with the closest one that is, and one message gives all
the problems. \`highwater dev\` takes those of brokers and controllers alike.

The file is read as Java reads properties: \`\\\\\` is a backslash, \`\\u00fc\` is \`ü\`, and a backslash at a line's end
continues it. It may be in UTF-8, UTF-16 with a byte order mark, or ISO 8859-1. \`--set\` takes its value as typed.

Every flag of a server is also an environment variable: \`--data-dir\` is \`HIGHWATER_DATA_DIR\`. \`HIGHWATER_SET\` holds
assignments separated by spaces. \`highwater COMMAND --help\` lists the flags.

These defaults differ from Kafka's: a topic gets 3 partitions and 3 replicas (under \`dev\`, no more than there are
brokers), \`min.insync.replicas\` is 2, the offsets topic has 12 partitions, a new group does not wait for more
members, and heartbeats, sessions, replica timeouts and leader rebalancing are quicker. While nobody sets
\`flush.messages\`, [replicas that share a machine sync](guarantees.md#what-survives-what) before they count.
\`log.max.*\`, \`log.scrub.*\` and \`message.max.decompressed.bytes\` are Highwater's own.

## Topics

A topic takes every setting that Kafka 4.4 has, with the same values, except \`remote.storage.enable=true\`.

A topic without a value of its own gets the broker's setting in the second column. Both can be changed while the
cluster runs, with \`kafka-configs\` or \`Admin\`. What is set that way for one broker comes before what is set for all
brokers, and that before what the broker was started with.

${topicTable(ALL_TOPIC_SETTINGS.filter(({ hasNoEffect }) => !hasNoEffect))}

### Compression

With a codec in \`compression.type\`, the leader converts each batch that comes in another, off the event loop. Its
order, producer id and timestamps stay. A batch that already has the topic's codec is stored as it came, whatever its
level, so compressing in the producer costs the broker least. Records that are already stored are not converted, and
compaction rewrites a batch at its codec's default level. A batch of more than 4 MiB gets zstd level 9 at most.

### Settings that have no effect

These tune parts of Kafka that Highwater does not have. They are checked, kept and described, so that tools which copy
a topic's settings work, and the broker that accepts one logs that it has no effect.

${topicTable(ALL_TOPIC_SETTINGS.filter(({ hasNoEffect }) => hasNoEffect))}

### During an upgrade

Until the cluster is at [feature level 2](upgrade.md), these cannot be set on a topic or a running broker: the settings
that have no effect, ${NEW_NAMES}, a \`compression.type\` other than \`producer\`, and a \`retention.bytes\` below -1.

## Brokers

${plainTable(brokerOnly)}

## Controllers

${plainTable(CONTROLLER_SETTINGS)}
`;

test('docs/configuration.md lists the settings as the code defines them', async () => {
  await expect(await format(page, { parser: 'markdown' })).toMatchFileSnapshot('../../docs/configuration.md');
});
