import {
  type ControllerApi,
  ControllerChannel,
  ForceRecovery,
  isUnanswered,
  RetireBroker,
} from '@highwater/metadata';
import {
  type Address,
  ErrorCode,
  type Login,
  type Network,
  type RequestInit,
  type ResponseOf,
  sleep,
  systemClock,
  systemNetwork,
} from '@highwater/protocol';
import { createLogger, OperatorError } from '@highwater/runtime';
import { Command } from 'commander';
import { controllersFlag, idFlag } from '../flags.ts';
import { addClusterSecretFlags, type ClusterSecretFlags, clusterSecretOf } from '../secret-flags.ts';
import { addTlsFlags, clusterTlsFlag, openTls, type TlsFlags } from '../tls-flags.ts';

/** Long enough for one controller to take over from another. */
const CALL_TIMEOUT_MS = 15_000;
const ATTEMPT_TIMEOUT_MS = 3_000;
const PROGRESS_INTERVAL_MS = 500;

interface Flags extends TlsFlags, ClusterSecretFlags {
  readonly controllers: Address[];
}

/** Where the controllers are, and how they are reached. */
interface Route {
  readonly controllers: Address[];
  readonly network: Network;
  readonly login: Login | undefined;
}

export function clusterCommand(): Command {
  const retire = new Command('retire')
    .description('move every replica off a broker, then remove it from the cluster')
    .addOption(idFlag('the broker to retire'))
    .addOption(controllersFlag().makeOptionMandatory())
    .action(retireBroker);
  const recover = new Command('force-recovery')
    .description(
      'restore lost metadata without the brokers that are gone for good; changes that only they had are lost',
    )
    .addOption(controllersFlag().makeOptionMandatory())
    .action(forceRecovery);
  for (const command of [retire, recover])
    addTlsFlags(addClusterSecretFlags(command)).addOption(clusterTlsFlag());
  return new Command('cluster')
    .description('operate on a running cluster')
    .addCommand(retire)
    .addCommand(recover);
}

async function routeOf(flags: Flags): Promise<Route> {
  const { clusterNetwork } = await openTls(flags, createLogger({ level: 'warn' }));
  const secret = await clusterSecretOf(flags);
  return { controllers: flags.controllers, network: clusterNetwork ?? systemNetwork, login: secret?.login };
}

async function retireBroker(flags: Flags & { readonly id: number }): Promise<void> {
  const brokerId = flags.id;
  const route = await routeOf(flags);
  let shownCount: number | undefined;
  while (shownCount !== 0) {
    const response = await ask(route, RetireBroker, { brokerId });
    const isRemoved = shownCount !== undefined && response.errorCode === ErrorCode.BROKER_ID_NOT_REGISTERED;
    const leftCount = isRemoved ? 0 : granted(response).replicasLeft;
    if (leftCount !== shownCount)
      print(
        leftCount > 0
          ? `Replicas left on broker ${brokerId}: ${leftCount}`
          : `Broker ${brokerId} is retired.`,
      );
    shownCount = leftCount;
    if (leftCount > 0) await sleep(systemClock, PROGRESS_INTERVAL_MS);
  }
}

async function forceRecovery(flags: Flags): Promise<void> {
  const { silentBrokerIds } = granted(await ask(await routeOf(flags), ForceRecovery, {}));
  const without =
    silentBrokerIds.length > 0 ? `, without hearing from brokers ${silentBrokerIds.join(', ')}` : '';
  print(`The controller goes on from the newest copy that it has${without}.`);
}

async function ask<A extends ControllerApi>(
  { controllers, network, login }: Route,
  api: A,
  body: RequestInit<A>,
): Promise<ResponseOf<A>> {
  const options = {
    network,
    login,
    clock: systemClock,
    clientId: 'highwater',
    addresses: () => controllers,
  };
  const channel = new ControllerChannel(options);
  try {
    const result = await channel.callWithRetries(api, body, CALL_TIMEOUT_MS, ATTEMPT_TIMEOUT_MS);
    if (isUnanswered(result)) throw new OperatorError(`No active controller answered: ${result.unanswered}`);
    return result;
  } finally {
    channel.close();
  }
}

function granted<Response extends ResponseOf<ControllerApi>>(response: Response): Response {
  if (response.errorCode === ErrorCode.NONE) return response;
  throw new OperatorError(
    response.errorMessage ?? `The controller answered with error ${response.errorCode}`,
  );
}

function print(line: string): void {
  process.stdout.write(`${line}\n`);
}
