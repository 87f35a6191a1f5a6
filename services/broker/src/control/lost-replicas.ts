import type { DataFolder, Log } from '@highwater/log-engine';
import type { RegisterBroker } from '@highwater/metadata';
import type { RequestOf } from '@highwater/protocol';
import type { Replica } from '../partition/replica.ts';

const LOST_TAILS = 'lostTails';

const keyOf = ({ state }: Replica): string => `${state.topicId}:${state.index}`;

/**
 * What opening the logs found missing, until the controller has been told. Opening repairs a log that lost its
 * newest records, so the next start would find nothing amiss: the data folder keeps their names meanwhile.
 */
export class LostReplicas {
  readonly #values: Pick<DataFolder, 'get' | 'set'>;
  readonly #lostTails: Set<string>;
  readonly #noted = new WeakSet<Log>();

  constructor(values: Pick<DataFolder, 'get' | 'set'>) {
    this.#values = values;
    this.#lostTails = new Set(values.get(LOST_TAILS)?.split(' '));
  }

  /** Call it once the logs are open. */
  async note(replicas: Iterable<Replica>): Promise<void> {
    const countBefore = this.#lostTails.size;
    for (const replica of replicas) {
      const { log } = replica;
      if (log?.recovery.lostTail !== true || this.#noted.has(log)) continue;
      this.#noted.add(log);
      this.#lostTails.add(keyOf(replica));
    }
    if (this.#lostTails.size > countBefore)
      await this.#values.set(LOST_TAILS, [...this.#lostTails].join(' '));
  }

  among(replicas: Iterable<Replica>): RequestOf<typeof RegisterBroker>['lostReplicas'] {
    return [...replicas].flatMap((replica) => {
      const {
        log,
        state: { topicId, index },
      } = replica;
      const lostTail = this.#lostTails.has(keyOf(replica));
      const isLost = lostTail || log === undefined || log.recovery.created || log.recovery.lostFlushedData;
      return isLost ? [{ topicId, index, lostTail }] : [];
    });
  }

  /** The controller has recorded them. */
  async clear(): Promise<void> {
    if (this.#lostTails.size === 0) return;
    this.#lostTails.clear();
    await this.#values.set(LOST_TAILS, undefined);
  }
}
