import { acceptLoss, type Loss } from '@highwater/client';
import type { ClientFlags } from '../flags/connection.ts';
import { ExitCode } from '../terminal/failure.ts';
import { table } from '../terminal/table.ts';
import { plural } from '../terminal/units.ts';
import { ALTER_CLUSTER, ifUnsupported, report, withSession } from './session.ts';

export interface AcceptLossFlags extends ClientFlags {
  readonly topic?: string[];
  readonly yes?: boolean;
}

const explainLevel = ifUnsupported(
  'This takes a Highwater cluster at feature level 2',
  "Finish the upgrade, or ask for an unclean election with Kafka's kafka-leader-election.sh.",
);

/** Shows what would be lost and, with `--yes`, gives up exactly that. */
export async function showOrAcceptLoss(flags: AcceptLossFlags): Promise<void> {
  const isChosen = ({ topic }: Loss): boolean => flags.topic?.includes(topic) ?? true;
  const losses = await withSession(flags, [ALTER_CLUSTER], async ({ cluster }) => {
    const shown = (await acceptLoss(cluster, []).catch(explainLevel)).filter(isChosen);
    return flags.yes === true && shown.length > 0
      ? (await acceptLoss(cluster, shown)).filter(isChosen)
      : shown;
  });
  losses.sort((a, b) => a.topic.localeCompare(b.topic) || a.index - b.index);
  const partitions = losses.map(
    ({ topic, index, leaderId, firstLostOffset, dropping, absentBrokerIds, isAccepted }) => {
      return { topic, partition: index, leaderId, firstLostOffset, dropping, absentBrokerIds, isAccepted };
    },
  );
  await report(flags, { partitions }, () => describe(losses, flags));
  if (losses.some(({ isAccepted }) => !isAccepted)) process.exitCode = ExitCode.FOUND_PROBLEM;
}

function describe(losses: readonly Loss[], { yes = false }: AcceptLossFlags): string[] {
  if (losses.length === 0)
    return ['No partition with a running replica is waiting for a loss to be accepted.'];
  const rows = table(losses, [
    ['TOPIC', ({ topic }) => topic],
    ['PARTITION', ({ index }) => index],
    ['LOG KEPT', ({ leaderId }) => `broker ${leaderId}`],
    ['LOST', describeLost],
    ['MAY HOLD MORE', ({ absentBrokerIds }) => absentBrokerIds.map((id) => `broker ${id}`).join(', ')],
  ]);
  const acceptedCount = losses.filter(({ isAccepted }) => isAccepted).length;
  const leftCount = losses.length - acceptedCount;
  if (!yes) {
    return [
      ...rows,
      '',
      'Nothing has changed. A broker that may hold more is down, or runs on another data folder: if you can, start it on its old one.',
      'To go on without these records, run this again with --yes. Every replica then deletes them, also one that returns later, and their offsets are used again.',
    ];
  }
  return [
    ...rows,
    '',
    `Accepted the loss in ${plural(acceptedCount, 'partition')}.`,
    ...(leftCount > 0 ? [`${plural(leftCount, 'partition')} changed meanwhile. Run this again.`] : []),
  ];
}

function describeLost({ firstLostOffset, dropping }: Loss): string {
  const known = dropping.map(
    ({ brokerId, endOffset }) => `; broker ${brokerId} holds up to ${endOffset - 1}`,
  );
  return `${firstLostOffset === 0 ? 'every record' : `any record from offset ${firstLostOffset} on`}${known.join('')}`;
}
