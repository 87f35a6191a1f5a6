import {
  AllocateProducerIds,
  AlterPartition,
  BrokerHeartbeat,
  type ControllerApi,
  DescribeLease,
  FetchMetadata,
  ForceRecovery,
  Forward,
  isForeign,
  outranks,
  RegisterBroker,
  RetireBroker,
  RetireControllers,
  samePosition,
} from '@highwater/metadata';
import { AnonymousStatus, ErrorCode, type RequestOf, type ResponseInit } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import { decideForwarded } from './admin/forwarded.ts';
import type { ControllerContext } from './context.ts';
import { type Decision, type Refusal, refuse, type Situation } from './decisions/decision.ts';
import { retireControllers } from './decisions/feature-level.ts';
import { alterPartition } from './decisions/isr.ts';
import { registerBroker } from './decisions/membership.ts';
import { allocateProducerIds } from './decisions/producer-ids.ts';
import { retireBroker } from './decisions/retirement.ts';
import type { ActiveController } from './term/active-controller.ts';
import type { Candidacy } from './term/leader-election.ts';

/** How long a request waits for a roll call to end, or for a change. Callers' timeouts are longer. */
const MAX_WAIT_MS = 500;

export function controllerHandlers(context: ControllerContext, candidacy: Candidacy): Handler[] {
  const { config, copy, changed, reported } = context;

  async function whenActive(): Promise<ActiveController | undefined> {
    await changed.until(
      () => candidacy.tenure === undefined || candidacy.tenure.active !== undefined,
      MAX_WAIT_MS,
    );
    return candidacy.tenure?.active;
  }

  function deciding<A extends ControllerApi>(
    api: A,
    decide: (situation: Situation, request: RequestOf<A>) => Decision<ResponseInit<A>>,
  ): Handler {
    return handler<ControllerApi>(api, async (request) => {
      const reply: object | undefined = await (
        await whenActive()
      )?.submit((situation) => decide(situation, request as RequestOf<A>));
      const versioned = reply && {
        errorCode: ErrorCode.NONE,
        ...reply,
        metadataVersion: copy.position.version,
      };
      return versioned ?? notActive(candidacy);
    });
  }

  return [
    handler(
      AnonymousStatus,
      () =>
        candidacy.tenure?.active ? {} : refuse(ErrorCode.NOT_CONTROLLER, 'The controller is not active'),
      {
        needsNoLogin: true,
        onlyWithLogins: true,
      },
    ),
    handler(FetchMetadata, (request) => fetchMetadata(context, candidacy, request)),
    handler(BrokerHeartbeat, async (request, { peer }) => {
      const active = await whenActive();
      return active === undefined || !peer.isOpen
        ? notActive(candidacy)
        : (active.heartbeat(request, peer) ?? {
            metadataVersion: copy.position.version,
            sessionTimeoutMs: config.brokerSessionTimeoutMs,
          });
    }),
    handler(DescribeLease, () => ({ holder: candidacy.tenure?.lease.holder ?? null })),
    handler(ForceRecovery, () => {
      const { tenure } = candidacy;
      if (tenure === undefined) return notActive(candidacy);
      if (tenure.active !== undefined)
        return refuse(ErrorCode.INVALID_REQUEST, 'The controller is active, so there is nothing to force');
      tenure.rollCall.force();
      reported.notify();
      return { silentBrokerIds: tenure.rollCall.silentBrokerIds(copy.cluster) };
    }),
    deciding(RegisterBroker, registerBroker),
    deciding(AlterPartition, alterPartition),
    deciding(AllocateProducerIds, allocateProducerIds),
    deciding(RetireBroker, retireBroker),
    deciding(RetireControllers, retireControllers),
    deciding(Forward, decideForwarded),
  ];
}

function notActive(candidacy: Candidacy): Refusal {
  return refuse(ErrorCode.NOT_CONTROLLER, candidacy.inactiveReason);
}

/** Only an active controller hands out its history. During the roll call it just listens. */
async function fetchMetadata(
  { copy, changed }: ControllerContext,
  candidacy: Candidacy,
  request: RequestOf<typeof FetchMetadata>,
): Promise<ResponseInit<typeof FetchMetadata>> {
  const { tenure } = candidacy;
  if (tenure === undefined) return notActive(candidacy);
  const { isController, nodeId, copy: theirs, snapshot } = request;
  if (isForeign(theirs, copy.summary)) {
    if (tenure.active === undefined) return notActive(candidacy);
    const node = `${isController ? 'Controller' : 'Broker'} ${nodeId}`;
    const message = `${node}'s data folder belongs to cluster ${theirs.clusterId ?? ''}, but the active controller runs cluster ${copy.cluster.clusterId ?? ''}`;
    return refuse(ErrorCode.INCONSISTENT_CLUSTER_ID, message);
  }
  candidacy.hear(tenure, { isController, nodeId, copy: theirs }, snapshot);
  if (snapshot === null && outranks(theirs, copy.summary)) {
    return {
      wantsSnapshot: true,
      errorMessage: "the controller is restoring the metadata from this node's copy",
    };
  }

  const maxWaitMs = tenure.active === undefined ? MAX_WAIT_MS : Math.min(request.maxWaitMs, MAX_WAIT_MS);
  const hasNews = (): boolean => tenure.active !== undefined && !samePosition(theirs.position, copy.position);
  await changed.until(() => candidacy.tenure !== tenure || hasNews(), maxWaitMs);
  const { active } = tenure;
  if (candidacy.tenure !== tenure) return notActive(candidacy);
  if (active === undefined) return { errorMessage: candidacy.inactiveReason };
  if (isController) active.notePeer(nodeId, request);
  const isForked = theirs.clusterId === copy.cluster.clusterId && copy.isForked(theirs.position);
  return { copy: copy.summary, items: copy.itemsAfter(theirs.position), isForked };
}
