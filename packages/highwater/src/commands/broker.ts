import { createLogger, OperatorError, runUntilStopped } from '@highwater/runtime';
import { type Address, formatAddress } from '@highwater/transport';
import { Command } from 'commander';
import {
  addSettingsFlags,
  adminListenFlag,
  controllersFlag,
  dataDirFlag,
  idFlag,
  ioFlag,
  listenFlag,
  logLevelFlag,
  memoryFlag,
  type NodeFlags,
  settingsOf,
} from '../flags/common.ts';
import { addClusterSecretFlags, type ClusterSecretFlags, clusterSecretOf } from '../flags/secrets.ts';
import { addTlsFlags, openTls, type TlsFlags } from '../flags/tls.ts';
import { startMonitored } from '../servers/launch.ts';
import type { IoPath } from '../servers/system.ts';
import { addExamples } from '../terminal/commander.ts';

type Flags = NodeFlags &
  ClusterSecretFlags &
  TlsFlags & { readonly listen?: Address; readonly controllers: Address[]; readonly io: IoPath };

export function brokerCommand(): Command {
  const command = new Command('broker')
    .description('run one broker of a cluster')
    .addOption(idFlag("the broker's id, unique among the brokers"))
    .addOption(listenFlag('where to serve Kafka clients, unless the listeners setting says'))
    .addOption(adminListenFlag())
    .addOption(dataDirFlag().makeOptionMandatory())
    .addOption(controllersFlag().makeOptionMandatory());
  addExamples(command, [
    [
      'Join the controller on this host',
      'highwater broker --id 1 --listen 127.0.0.1:9092 --data-dir broker-1 --controllers 127.0.0.1:9093',
    ],
  ]);
  return addTlsFlags(addClusterSecretFlags(addSettingsFlags(command)))
    .addOption(ioFlag())
    .addOption(memoryFlag())
    .addOption(logLevelFlag('info'))
    .action((flags: Flags) =>
      runUntilStopped(async (stop) => {
        const [{ startBroker }, { realSystem }] = await Promise.all([
          import('@highwater/broker'),
          import('../servers/system.ts'),
        ]);
        const { id: brokerId, dataDir, listen, controllers } = flags;
        const logger = createLogger({ level: flags.logLevel }).child({ service: 'broker', brokerId });
        const { files, serverNetwork: tlsNetwork } = await openTls(flags, logger);
        if (files?.hasCertificate === false)
          throw new OperatorError('A broker has no use for --tls-ca without --tls-cert and --tls-key');
        const system = { ...realSystem(flags.io, flags.memoryMib), tlsNetwork };
        const settings = settingsOf(flags);
        const secret = await clusterSecretOf(flags);
        const broker = await startMonitored(flags.adminListen, files, logger, () =>
          startBroker({
            ...system,
            brokerId,
            dataDir,
            listen,
            controllers,
            settings,
            secret,
            logger,
            onStop: stop,
          }),
        );
        const addresses = [...broker.node.addresses].map(
          ([name, address]) => `${name}://${formatAddress(address)}`,
        );
        const usesSendfile = await system.network.usesSendfile();
        logger.info({ addresses, adminAddress: broker.adminAddress, usesSendfile }, 'listening');
        return broker;
      }),
    );
}
