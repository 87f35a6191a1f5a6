import { createLogger, type LogLevel, runUntilStopped } from '@highwater/runtime';
import { type Address, formatAddress } from '@highwater/transport';
import { Command } from 'commander';
import { bootstrapFlag, canaryIntervalFlag, listenFlag, logLevelFlag } from '../flags/common.ts';
import { addMetricsPasswordFlags, type MetricsPasswordFlags, metricsPasswordOf } from '../flags/secrets.ts';
import { addTlsFlags, clusterTlsFlag, openTls, type TlsFlags } from '../flags/tls.ts';
import { metricsLogin } from '../servers/launch.ts';
import { addExamples } from '../terminal/commander.ts';

interface Flags extends TlsFlags, MetricsPasswordFlags {
  readonly listen: Address;
  readonly bootstrap: Address[];
  readonly canaryIntervalMs: number;
  readonly logLevel: LogLevel;
}

export function metricsCommand(): Command {
  const command = new Command('metrics')
    .description("serve a cluster's topics, lag and canary to Prometheus")
    .addOption(listenFlag('where to serve /metrics, /healthz and /readyz').makeOptionMandatory())
    .addOption(bootstrapFlag().makeOptionMandatory())
    .addOption(canaryIntervalFlag());
  addExamples(command, [
    [
      'Serve the series of the whole cluster',
      'highwater metrics --listen 127.0.0.1:9308 --bootstrap 127.0.0.1:9092',
    ],
  ]);
  return addTlsFlags(addMetricsPasswordFlags(command))
    .addOption(clusterTlsFlag())
    .addOption(logLevelFlag('info'))
    .action(({ listen, bootstrap, canaryIntervalMs, logLevel, ...flags }: Flags) =>
      runUntilStopped(async () => {
        const { startMetrics } = await import('@highwater/metrics');
        const logger = createLogger({ level: logLevel }).child({ service: 'metrics' });
        const brokers = bootstrap.map(formatAddress).join(',');
        const { files: tls, clusterNetwork } = await openTls(flags, logger);
        const metrics = await startMetrics({
          listen,
          bootstrap: brokers,
          tls,
          clusterNetwork,
          login: metricsLogin(metricsPasswordOf(flags)),
          canaryIntervalMs,
          logger,
        });
        logger.info({ address: formatAddress(metrics.address) }, 'listening');
        return metrics;
      }),
    );
}
