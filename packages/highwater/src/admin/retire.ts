import { requestRetirement } from '@highwater/client';
import { RetireBroker } from '@highwater/metadata';
import { sleep, systemClock } from '@highwater/runtime/core';
import type { Address } from '@highwater/transport';
import type { ClientFlags } from '../flags/connection.ts';
import type { ClusterSecretFlags } from '../flags/secrets.ts';
import { CommandError, explainFailure } from '../terminal/failure.ts';
import { Progress } from '../terminal/progress.ts';
import { plural } from '../terminal/units.ts';
import { withControllers } from './controller-calls.ts';
import { ALTER_CLUSTER, ifUnsupported, report, withSession } from './session.ts';

const POLL_MS = 250;

export interface RetireFlags extends ClientFlags, ClusterSecretFlags {
  readonly controllers: Address[] | undefined;
  /** `--timeout-ms`, if the user gave it. Its default is too short for a change of controllers. */
  readonly callTimeoutMs: number | undefined;
  readonly waitMs: number;
}

export async function retire(brokerId: number, flags: RetireFlags): Promise<void> {
  const { controllers } = flags;
  const movedReplicaCount =
    controllers === undefined
      ? await retireThroughBroker(brokerId, flags)
      : await withControllers({ ...flags, controllers }, (ask) =>
          follow(brokerId, flags, async () => (await ask(RetireBroker, { brokerId })).replicasLeft),
        );
  await report(flags, { id: brokerId, movedReplicaCount }, () => [
    `Broker ${brokerId} is retired. ${plural(movedReplicaCount, 'replica')} moved to other brokers.`,
  ]);
}

function retireThroughBroker(brokerId: number, flags: RetireFlags): Promise<number> {
  return withSession(flags, [ALTER_CLUSTER], async ({ admin, cluster }) => {
    // A live broker that holds nothing goes at the first request, and may take the answer with it.
    const isLive = (await admin.describeCluster()).brokers.some(({ id }) => id === brokerId);
    return follow(brokerId, flags, () => requestRetirement(cluster, brokerId), isLive).catch(
      ifUnsupported("Only Highwater's brokers can be retired", "On Apache Kafka, use Kafka's own tools."),
    );
  });
}

/** Asks until the broker has no replica left, and resolves with how many it had. The first question starts the work. */
async function follow(
  brokerId: number,
  flags: RetireFlags,
  ask: () => Promise<number>,
  isKnown = false,
): Promise<number> {
  const deadlineMs = systemClock.monotonicMs() + flags.waitMs;
  const progress = new Progress({ label: `Retiring broker ${brokerId}`, unit: 'replicas' });
  try {
    for (;;) {
      const leftCount = await ask().catch((error: unknown) => {
        const isGone = explainFailure(error, flags)?.code === 'BROKER_ID_NOT_REGISTERED';
        if (isGone && (isKnown || progress.totalCount !== undefined)) return 0;
        throw error;
      });
      progress.totalCount ??= leftCount;
      progress.count = progress.totalCount - leftCount;
      if (leftCount === 0) return progress.totalCount;
      if (systemClock.monotonicMs() >= deadlineMs) {
        const message = `Broker ${brokerId} still had ${plural(leftCount, 'replica')} when --wait-ms ran out`;
        throw new CommandError(
          'TIMED_OUT',
          message,
          'The retirement goes on. Run the command again to follow it.',
        );
      }
      await sleep(systemClock, POLL_MS);
    }
  } finally {
    progress.end();
  }
}
