import type { Ability, Client } from '../clients.ts';
import { codecs, unservedFeatures } from '../protocol.ts';
import type { Scenario } from '../stage.ts';
import { readCompacted } from './compaction.ts';
import { coordinatorFailover, leaderFailover } from './failover.ts';
import { commitAndResume, rebalance, shareTopic } from './groups.ts';
import { compressWith, idempotence, lookupByTime, produce } from './records.ts';
import { refuse } from './unserved.ts';

interface Entry {
  name: string;
  run: Scenario;
  needs?: Ability;
  /** Such a scenario has the cluster to itself. The others run side by side. */
  killsBroker?: boolean;
}

export const scenarios: Entry[] = [
  { name: 'produce', run: produce },
  ...codecs.map((codec) => ({ name: codec, run: compressWith(codec), needs: codec })),
  { name: 'idempotence', run: idempotence, needs: 'idempotence' },
  { name: 'lookup by time', run: lookupByTime },
  { name: 'compacted topic', run: readCompacted },
  { name: 'group', run: shareTopic },
  { name: 'rebalance', run: rebalance },
  { name: 'commit and resume', run: commitAndResume },
  ...unservedFeatures.map((feature) => ({
    name: `unserved: ${feature}`,
    run: refuse(feature),
    needs: feature,
  })),
  { name: 'leader failover', run: leaderFailover, needs: 'idempotence', killsBroker: true },
  { name: 'coordinator failover', run: coordinatorFailover, killsBroker: true },
];

export function scenariosFor(client: Client): Entry[] {
  return scenarios.filter(({ needs }) => needs === undefined || !client.lacks.includes(needs));
}
