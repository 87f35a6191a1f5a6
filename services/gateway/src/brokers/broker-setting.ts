import { type Cluster, describeClientRules } from '@highwater/client';

/** A setting as one live broker has it, which stands for them all. Call after a broker has answered. */
export async function brokerSetting(
  cluster: Cluster,
  name: string,
  timeoutMs?: number,
): Promise<string | undefined> {
  const [broker] = cluster.cachedBrokers;
  if (broker === undefined) return undefined;
  const config = await describeClientRules(cluster, { broker: broker.id }, timeoutMs);
  return config.find((entry) => entry.name === name)?.value ?? undefined;
}
