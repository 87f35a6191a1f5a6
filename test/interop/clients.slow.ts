/** Every scenario with every chosen client. Run by `npm run test:interop`. */
import { beforeAll, describe, test } from 'vitest';
import { describeWith } from '../support/index.ts';
import { chosenClients } from './clients.ts';
import { useCluster } from './cluster.ts';
import { scenariosFor } from './scenarios/index.ts';
import { scenarioTimeoutMs, stageFor } from './stage.ts';

describe('clients', { timeout: scenarioTimeoutMs }, () => {
  const cluster = useCluster();
  for (const client of chosenClients()) {
    describeWith(client.needs, client.name, () => {
      beforeAll(async () => {
        await client.prepare();
      }, 15 * 60_000);
      for (const { name, run, killsBroker, protocol } of scenariosFor(client)) {
        test(name, { concurrent: !killsBroker }, (context) =>
          run(stageFor(cluster(), client, context, protocol)),
        );
      }
    });
  }
});
