import { type ProcessCluster, type ProcessClusterOptions, startProcessCluster } from './cluster.ts';

export type GatewayCluster = ProcessCluster & { cluster: ProcessCluster; nextUrl(): string };

export async function startGatewayCluster(options?: ProcessClusterOptions): Promise<GatewayCluster> {
  const cluster = await startProcessCluster({ controllers: 1, gateways: 2, ...options });
  return Object.assign(cluster, { cluster, nextUrl: () => cluster.nextGatewayUrl() });
}
