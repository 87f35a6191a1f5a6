import { apisPage } from './apis.ts';
import { clientPage } from './client.ts';
import { commandsPage } from './commands.ts';
import { errorsPage } from './errors.ts';
import { limitsPage } from './limits.ts';
import { METRIC_PATHS, metricsPage } from './metrics.ts';
import { askCluster } from './served.ts';
import { settingsPage } from './settings.ts';

/** The text of each page of docs/reference, by its file name. */
export async function referencePages(): Promise<Record<string, string>> {
  const served = await askCluster([...METRIC_PATHS.keys()]);
  return {
    'apis.md': apisPage(served),
    'client.md': clientPage(),
    'commands.md': await commandsPage(),
    'errors.md': errorsPage(),
    'limits.md': await limitsPage(),
    'metrics.md': metricsPage(served.scrape),
    'settings.md': settingsPage(),
  };
}
