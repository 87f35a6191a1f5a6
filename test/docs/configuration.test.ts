import { BROKER_SETTINGS } from '@highwater/broker';
import { CONTROLLER_SETTINGS } from '@highwater/controller';
import { setting, TOPIC_SETTINGS } from '@highwater/metadata';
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

const topicSettings = Object.values(TOPIC_SETTINGS);
const brokerOnly = BROKER_SETTINGS.filter(
  (one) => !topicSettings.some(({ brokerSetting }) => brokerSetting === one),
);

const page = `<!-- Generated from the settings. Update it with: npx vitest run test/docs --update -->

# Configuration

Settings have Kafka's names and meanings. Give them with \`--set name=value\`, or in a properties file with
\`--config FILE\`. One that is not listed here is refused by name. \`highwater dev\` takes those of brokers and
controllers alike.

Every flag of a server is also an environment variable: \`--data-dir\` is \`HIGHWATER_DATA_DIR\`. \`HIGHWATER_SET\` holds
assignments separated by spaces. \`highwater COMMAND --help\` lists the flags.

These defaults differ from Kafka's: a topic gets 3 partitions and 3 replicas (under \`dev\`, no more than there are
brokers), \`min.insync.replicas\` is 2, the offsets topic has 12 partitions, a new group does not wait for more
members, and heartbeats, sessions, replica timeouts and leader rebalancing are quicker.
\`log.max.*\`, \`log.scrub.*\` and \`message.max.decompressed.bytes\` are Highwater's own.

## Topics

A topic without a value of its own gets the broker's setting in the second column. Both can be changed while the
cluster runs, with \`kafka-configs\` or \`Admin\`. What is set that way for one broker comes before what is set for all
brokers, and that before what the broker was started with.

${table(
  ['Setting', 'On a broker', 'Default', 'Meaning'],
  topicSettings.map((one) => [
    code(one.name),
    code(one.brokerSetting.name),
    shownDefault(one),
    one.documentation,
  ]),
)}

## Brokers

${plainTable(brokerOnly)}

## Controllers

${plainTable(CONTROLLER_SETTINGS)}
`;

test('docs/configuration.md lists the settings as the code defines them', async () => {
  await expect(await format(page, { parser: 'markdown' })).toMatchFileSnapshot('../../docs/configuration.md');
});
