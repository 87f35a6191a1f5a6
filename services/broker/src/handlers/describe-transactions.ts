/** DescribeTransactions, version 0. */
import { SECOND_LEVEL } from '@highwater/metadata';
import { DescribeTransactions, ErrorCode, type ResponseInit } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import type { Decide } from '../coordinator/state-machine.ts';
import { fromLevel, type Services } from '../requests/services.ts';
import { statusNameOf, type Transaction } from '../transactions/records.ts';
import type { Transactions } from '../transactions/state-machine.ts';

type Described = ResponseInit<typeof DescribeTransactions>['transactionStates'][number];

const read: Decide<Transactions, string, Transaction | undefined> = ({ durable }, transactionalId) => ({
  reply: durable.get(transactionalId),
});

const BLANK = {
  transactionState: '',
  transactionTimeoutMs: 0,
  transactionStartTimeMs: 0,
  producerId: 0,
  producerEpoch: 0,
  topics: [],
};

export function describeTransactionsHandler(services: Services): Handler {
  const { transactions, authorizer } = services;
  return handler(
    DescribeTransactions,
    async ({ transactionalIds }, { peer }) => {
      const access = authorizer.accessOf(peer);
      const describe = async (transactionalId: string): Promise<Described> => {
        const refuse = (errorCode: number): Described => ({ ...BLANK, transactionalId, errorCode });
        const denial = access.refusal('DESCRIBE', 'TRANSACTIONAL_ID', transactionalId);
        if (denial !== undefined) return refuse(denial.errorCode);
        if (transactionalId === '') return refuse(ErrorCode.INVALID_REQUEST);
        const partition = transactions.partitionOf(transactionalId)?.index;
        const outcome = await transactions.submit(partition, read, transactionalId, [transactionalId]);
        if ('errorCode' in outcome) return refuse(outcome.errorCode);
        const transaction = outcome.reply;
        if (transaction === undefined) return refuse(ErrorCode.TRANSACTIONAL_ID_NOT_FOUND);
        return {
          transactionalId,
          transactionState: statusNameOf(transaction),
          transactionTimeoutMs: transaction.timeoutMs,
          transactionStartTimeMs: transaction.startedAtMs,
          producerId: transaction.producerId,
          producerEpoch: transaction.producerEpoch,
          topics: transaction.topics
            .filter(({ name }) => access.may('DESCRIBE', 'TOPIC', name))
            .map(({ name, partitions }) => ({ topic: name, partitions })),
        };
      };
      // An id that is named twice is described once, which keeps the response within the size of the state.
      return { transactionStates: await Promise.all([...new Set(transactionalIds)].map(describe)) };
    },
    fromLevel(services, SECOND_LEVEL),
  );
}
