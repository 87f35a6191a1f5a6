import { AdminCall } from '../admin/admin-call.ts';
import { describeConfigs } from '../admin/configs.ts';
import type { ConfigEntry, ConfigResource } from '../admin/types.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { Scope } from '../cluster/scope.ts';

/**
 * The settings that a producer must obey. Highwater's brokers give them to whoever may describe the topic, and a
 * broker's to any user. Kafka answers with every setting.
 */
export function describeClientRules(
  cluster: Cluster,
  resource: ConfigResource,
  timeoutMs = cluster.settings.requestTimeoutMs,
): Promise<ConfigEntry[]> {
  const call = new AdminCall(cluster, new Scope(cluster.settings), timeoutMs);
  return describeConfigs(call, resource, { onlyClientRules: true });
}
