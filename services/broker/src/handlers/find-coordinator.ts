/** FindCoordinator, versions 0 to 6. Transactions and share groups get whatever makes their client stop and say why. */
import { ErrorCode, FindCoordinator } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import type { Access } from '../security/access.ts';
import { liveNodes, type Services } from '../requests/services.ts';

const GROUP = 0;
const TRANSACTION = 1;
/** Java's client asks at this version or later. librdkafka and KafkaJS ask at earlier ones. */
const MIN_JAVA_VERSION = 4;
const MIN_BATCH_VERSION = 4;

interface Answer {
  readonly errorCode?: number;
  readonly errorMessage?: string;
  readonly nodeId: number;
  readonly host: string;
  readonly port: number;
}

export function findCoordinatorHandler(services: Services): Handler {
  return handler(FindCoordinator, async (request, { version, peer }) => {
    const { key, keyType, coordinatorKeys, includeIsrState } = request;
    const keys = version >= MIN_BATCH_VERSION ? coordinatorKeys : [key];
    const find =
      keyType === GROUP
        ? await groupFinder(services, services.authorizer.accessOf(peer), keys)
        : () => unserved(keyType, version);
    if (version < MIN_BATCH_VERSION) return find(key);
    const coordinators = keys.map((each) => {
      const answer = find(each);
      const isBelowMinIsr =
        includeIsrState && answer.errorCode === undefined && services.groups.isBelowMinIsr(each);
      return { key: each, ...answer, isBelowMinIsr };
    });
    return { coordinators };
  });
}

async function groupFinder(
  services: Services,
  access: Access,
  groupIds: readonly string[],
): Promise<(groupId: string) => Answer> {
  const { groups } = services;
  const isWanted = groupIds.some((groupId) => access.may('DESCRIBE', 'GROUP', groupId));
  const problem =
    (isWanted ? await groups.ensureTopic() : undefined) ?? "The group's partition has no leader";
  const nodes = new Map(liveNodes(services).map((node) => [node.nodeId, node]));
  return (groupId) => {
    const denial = access.refusal('DESCRIBE', 'GROUP', groupId);
    if (denial !== undefined) return refusal(denial.errorCode, denial.errorMessage);
    return (
      nodes.get(groups.partitionOf(groupId)?.leader ?? -1) ??
      refusal(ErrorCode.COORDINATOR_NOT_AVAILABLE, problem)
    );
  };
}

function unserved(keyType: number, version: number): Answer {
  if (keyType !== TRANSACTION)
    return refusal(ErrorCode.INVALID_REQUEST, `Highwater has no coordinators of type ${keyType}`);
  // librdkafka retries after any other error, and Java hides the message of this one.
  const errorCode =
    version >= MIN_JAVA_VERSION
      ? ErrorCode.UNSUPPORTED_VERSION
      : ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
  return refusal(errorCode, 'Highwater does not serve transactions');
}

function refusal(errorCode: number, errorMessage: string): Answer {
  return { errorCode, errorMessage, nodeId: -1, host: '', port: -1 };
}
