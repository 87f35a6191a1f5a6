import { prepareProcessCluster } from '../test/support/cluster.ts';
import { prepareHighwater } from '../test/support/highwater.ts';
import { prepareKafka } from '../test/support/kafka.ts';
import type { Server, Settings } from '../test/support/server.ts';
import { neverSync } from './workloads.ts';

export const serverNames = ['kafka', 'highwater'] as const;
export type ServerName = (typeof serverNames)[number];

export type { Server };

/** The heap and performance options of kafka-server-start.sh and kafka-run-class.sh. */
export const stockJvmOptions = [
  '-Xmx1G',
  '-Xms1G',
  '-server',
  '-XX:+UseG1GC',
  '-XX:MaxGCPauseMillis=20',
  '-XX:InitiatingHeapOccupancyPercent=35',
  '-XX:+ExplicitGCInvokesConcurrent',
  '-XX:MaxInlineLevel=15',
  '-Djava.awt.headless=true',
];

/** Each gives a server with its ports and empty storage ready, but not yet started. */
export const prepareServer: Record<ServerName, (brokers: number, settings?: Settings) => Promise<Server>> = {
  kafka: (brokers, settings) =>
    prepareKafka({ brokers, settings: { ...neverSync, ...settings }, jvmOptions: stockJvmOptions }),
  // A cluster has two controllers on Redis, since Kafka's metadata survives the loss of a process too.
  highwater: (brokers, settings) =>
    (brokers > 1 ? prepareProcessCluster : prepareHighwater)({
      brokers,
      settings: { ...neverSync, ...settings },
    }),
};
