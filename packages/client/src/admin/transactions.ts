import {
  DescribeProducers,
  DescribeTransactions,
  ErrorCode,
  InitProducerId,
  ListTransactions,
} from '@highwater/protocol';
import { askLeaders } from '../cluster/ask-leaders.ts';
import { Coordinator } from '../cluster/coordinator.ts';
import { Lifetime } from '../cluster/lifetime.ts';
import { brokerError, checkResult } from '../errors.ts';
import { checkArray, integer, oneOf, show } from '../options.ts';
import { comparePartitions } from '../partitions.ts';
import { checkTransactionalId } from '../producer/settings.ts';
import type { AdminCall } from './admin-call.ts';
import type {
  ProducerDescription,
  TransactionDescription,
  TransactionListing,
  TransactionState,
} from './types.ts';

const TRANSACTIONS_TOPIC = '__transaction_state';

/** The states in which a transaction may hold a stable offset back. */
export const OPEN_TRANSACTION_STATES: readonly TransactionState[] = [
  'Ongoing',
  'PrepareCommit',
  'PrepareAbort',
  'PrepareEpochFence',
];
const STATES: readonly TransactionState[] = [
  ...OPEN_TRANSACTION_STATES,
  'Empty',
  'CompleteCommit',
  'CompleteAbort',
  'Dead',
];

/** It fails unless every coordinator answers, as a list with transactions missing would pass for the whole. */
export function listTransactions(
  { cluster, lifetime, timeoutMs }: AdminCall,
  states: readonly TransactionState[] | undefined,
): Promise<TransactionListing[]> {
  if (states !== undefined) checkArray('states', states);
  if (states?.length === 0) throw new RangeError('states is empty. Leave it out to list every state');
  const body = {
    stateFilters: states?.map((state) => oneOf('A state', state, STATES)) ?? [],
    producerIdFilters: [],
  };
  return lifetime.retry('Listing transactions', timeoutMs, async () => {
    const { response } = await cluster.fetchMetadata([TRANSACTIONS_TOPIC]);
    const brokers = cluster.cachedBrokers;
    const partitions = response.topics[0]?.partitions ?? [];
    if (partitions.some(({ leaderId }) => !brokers.some(({ id }) => id === leaderId))) {
      const reason = `a partition of ${TRANSACTIONS_TOPIC} has no leader`;
      throw brokerError(ErrorCode.COORDINATOR_NOT_AVAILABLE, 'Some transactions may be missing', reason);
    }
    const answers = await Promise.all(
      brokers.map(async (broker) =>
        checkResult(`Broker ${broker.id}`, await cluster.request(broker, ListTransactions, body)),
      ),
    );
    // An id that is changing coordinator can be on two brokers.
    const byId = new Map(
      answers.flatMap((answer) => answer.transactionStates).map((each) => [each.transactionalId, each]),
    );
    return [...byId.values()]
      .map(({ transactionalId, producerId, transactionState }) => ({
        transactionalId,
        state: transactionState as TransactionState,
        producerId,
      }))
      .sort((a, b) => (a.transactionalId < b.transactionalId ? -1 : 1));
  });
}

export async function describeTransactions(
  call: AdminCall,
  ids: readonly string[],
): Promise<TransactionDescription[]> {
  checkArray('transactionalIds', ids);
  const described: TransactionDescription[] = [];
  // One at a time, since each takes a connection.
  for (const id of ids.map(checkTransactionalId))
    described.push(
      await withCoordinator(call, 'Describing the transaction', id, (coordinator) =>
        describe(call, coordinator),
      ),
    );
  return described;
}

/**
 * It takes the id over as a new producer would, so the coordinator aborts in every partition and fences the old one.
 * A marker written straight to a partition would tear the transaction, since its producer could still commit the rest.
 */
export async function abortTransaction(call: AdminCall, id: string): Promise<TransactionDescription | null> {
  const [open] = await describeTransactions(call, [id]);
  if (open?.state !== 'Ongoing') return null;
  const body = { transactionalId: id, transactionTimeoutMs: open.timeoutMs };
  await withCoordinator(call, 'Aborting the transaction', id, async (coordinator) =>
    checkResult(
      coordinator.subject,
      await coordinator.request(InitProducerId, body, { timeoutMs: call.timeoutMs }),
    ),
  );
  return open;
}

export async function describeProducers(
  call: AdminCall,
  topic: string,
  given: readonly number[] | undefined,
): Promise<ProducerDescription[]> {
  const { cluster, lifetime, timeoutMs } = call;
  const partitions =
    given ??
    (await cluster.topic(topic, { maxAgeMs: 0, timeoutMs })).partitions.map((each) => each.partition);
  checkArray('partitions', partitions);
  const answers = await askLeaders(cluster, lifetime, {
    action: `Describing the producers of topic ${show(topic)}`,
    topic,
    partitions: partitions.map((partition) => integer('partition', partition, 0)),
    timeoutMs: call.remainingMs(),
    async ask(leader, led) {
      const topics = [{ name: topic, partitionIndexes: led.map((at) => at.partition) }];
      return (await cluster.request(leader, DescribeProducers, { topics })).topics.flatMap(
        (each) => each.partitions,
      );
    },
  });
  return answers.flatMap(({ partitionIndex: partition, activeProducers }) =>
    activeProducers
      .map(({ producerId, producerEpoch, lastSequence, lastTimestamp, currentTxnStartOffset }) => ({
        partition,
        producerId,
        producerEpoch,
        lastSequence: unlessNone(lastSequence),
        lastTimestamp: unlessNone(lastTimestamp),
        transactionStartOffset: unlessNone(currentTxnStartOffset),
      }))
      .sort((a, b) => a.producerId - b.producerId),
  );
}

async function describe(call: AdminCall, coordinator: Coordinator): Promise<TransactionDescription> {
  const { transactionStates } = await coordinator.request(
    DescribeTransactions,
    { transactionalIds: [coordinator.key] },
    {
      timeoutMs: call.timeoutMs,
      errorCodes: (response) => response.transactionStates.map((each) => each.errorCode),
    },
  );
  const found = checkResult(coordinator.subject, transactionStates[0]);
  const state = found.transactionState as TransactionState;
  return {
    transactionalId: found.transactionalId,
    state,
    producerId: found.producerId,
    producerEpoch: found.producerEpoch,
    timeoutMs: found.transactionTimeoutMs,
    startTimestamp: OPEN_TRANSACTION_STATES.includes(state) ? unlessNone(found.transactionStartTimeMs) : null,
    partitions: found.topics
      .flatMap(({ topic, partitions }) => partitions.map((partition) => ({ topic, partition })))
      .sort(comparePartitions),
  };
}

function withCoordinator<T>(
  call: AdminCall,
  action: string,
  id: string,
  attempt: (coordinator: Coordinator) => Promise<T>,
): Promise<T> {
  const lifetime = new Lifetime(call.cluster.settings);
  const coordinator = new Coordinator(call.cluster, lifetime, id, 'transaction');
  return call.lifetime
    .retry(action, call.remainingMs(), () => attempt(coordinator))
    .finally(() => lifetime.close());
}

function unlessNone(value: number): number | null {
  return value < 0 ? null : value;
}
