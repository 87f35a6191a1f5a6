import { isDeepStrictEqual } from 'node:util';
import type { Shard } from '../../../services/broker/src/coordinator/shard.ts';
import { isEnding, Status } from '../../../services/broker/src/transactions/records.ts';
import {
  type Transactions,
  transactionStateMachine as machine,
} from '../../../services/broker/src/transactions/state-machine.ts';
import { show } from '../world/describe-message.ts';
import type { TransactionLedger } from './transaction-ledger.ts';

/** Compares each transaction coordinator's live state with a replay of all that was ever appended to its log. */
export class TransactionReplay {
  readonly #replays = new WeakMap<
    Shard<Transactions>,
    { durable: Transactions['durable']; nextOffset: number }
  >();

  /** How the shard differs from its log, if it does. */
  difference(shard: Shard<Transactions>, ledger: TransactionLedger): string | undefined {
    const { state } = shard;
    const { log } = shard.leadership;
    if (state === undefined) return undefined;
    const replay = this.#replays.get(shard) ?? { durable: machine.emptyState(), nextOffset: 0 };
    this.#replays.set(shard, replay);
    for (let offset = replay.nextOffset; offset < log.logEndOffset; offset++) {
      const record = ledger.recordAt(offset, log.epochOfOffset(offset));
      if (record === undefined) return `no leader appended a record at its offset ${offset}`;
      machine.replay(replay.durable, record, offset, -1);
    }
    replay.nextOffset = log.logEndOffset;

    for (const id of new Set([...state.durable.keys(), ...replay.durable.keys()])) {
      const [live, replayed] = [state.durable.get(id), replay.durable.get(id)];
      if (!isDeepStrictEqual(live, replayed))
        return `${show(id)} is ${JSON.stringify(live)}, and the log gives ${JSON.stringify(replayed)}`;
      if (state.soft.openSinceMs.has(id) !== (replayed?.status === Status.ONGOING))
        return `the timeout of ${show(id)} does not go with ${show(replayed)}`;
      if (state.soft.ending.has(id) !== isEnding(replayed))
        return `the markers that are due for ${show(id)} do not go with ${show(replayed)}`;
    }
    return undefined;
  }
}
