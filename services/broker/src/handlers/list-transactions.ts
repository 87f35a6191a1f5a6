/** ListTransactions, versions 0 to 2. A list that would lack some of this broker's ids is an error instead. */
import { createRequire } from 'node:module';
import type * as Re2 from 're2js';
import { SECOND_LEVEL } from '@highwater/metadata';
import { ErrorCode, ListTransactions } from '@highwater/protocol';
import { type Handler, handler } from '@highwater/transport';
import type { Decide } from '../coordinator/state-machine.ts';
import { fromLevel, type Services } from '../requests/services.ts';
import { STATUS_NAMES, statusNameOf, type Transaction } from '../transactions/records.ts';
import type { Transactions } from '../transactions/state-machine.ts';

/** A longer pattern of transactional ids gets `INVALID_REGULAR_EXPRESSION`. */
export const MAX_ID_PATTERN_CHARS = 1_000;

const list: Decide<Transactions, undefined, [string, Transaction][]> = ({ durable }) => ({
  reply: [...durable],
});

export function listTransactionsHandler(services: Services): Handler {
  const { clock, transactions, authorizer } = services;
  return handler(
    ListTransactions,
    async ({ stateFilters, producerIdFilters, durationFilter, transactionalIdPattern }, { peer }) => {
      const access = authorizer.accessOf(peer);
      const unknownStateFilters = stateFilters.filter(
        (name) => !STATUS_NAMES.some((known) => known === name),
      );
      const refuse = (errorCode: number) => ({ errorCode, unknownStateFilters, transactionStates: [] });
      const matches = matcherOf(transactionalIdPattern ?? '');
      if (matches === undefined) return refuse(ErrorCode.INVALID_REGULAR_EXPRESSION);
      const outcomes = await Promise.all(
        transactions.ledPartitions.map((index) => transactions.submit(index, list, undefined, 'everything')),
      );
      if (!outcomes.every((outcome) => 'reply' in outcome))
        return refuse(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS);

      const [states, producerIds, nowMs] = [new Set(stateFilters), new Set(producerIdFilters), clock.nowMs()];
      const transactionStates = outcomes
        .flatMap(({ reply }) => reply)
        .flatMap(([transactionalId, transaction]) => {
          const { producerId, startedAtMs } = transaction;
          const transactionState = statusNameOf(transaction);
          const isListed =
            (states.size === 0 || states.has(transactionState)) &&
            (producerIds.size === 0 || producerIds.has(producerId)) &&
            (durationFilter < 0 || nowMs - startedAtMs > durationFilter) &&
            access.may('DESCRIBE', 'TRANSACTIONAL_ID', transactionalId) &&
            matches(transactionalId);
          return isListed ? { transactionalId, producerId, transactionState } : [];
        });
      return { unknownStateFilters, transactionStates };
    },
    fromLevel(services, SECOND_LEVEL),
  );
}

/** Undefined if the pattern is not valid. RE2 takes linear time, whatever the pattern. */
function matcherOf(pattern: string): ((text: string) => boolean) | undefined {
  if (pattern === '') return () => true;
  if (pattern.length > MAX_ID_PATTERN_CHARS) return undefined;
  const { RE2JS, RE2JSException } = createRequire(import.meta.url)('re2js') as typeof Re2;
  try {
    const compiled = RE2JS.compile(pattern);
    return (text) => compiled.matches(text);
  } catch (error) {
    if (error instanceof RE2JSException) return undefined;
    throw error;
  }
}
