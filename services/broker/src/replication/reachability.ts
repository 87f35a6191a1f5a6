import type { BrokerState } from '@highwater/metadata';
import { ConnectionError } from '@highwater/transport';
import type { BrokerContext } from '../context.ts';
import { connectToBroker } from '../broker-connection.ts';

/**
 * Which brokers this one cannot connect to. A leader is tried once its answer is overdue, and from then on until
 * it is reached, even after it has stopped leading: the controller must know before it makes it a leader again.
 */
export class Reachability {
  readonly #context: BrokerContext;
  readonly #onChange: () => void;
  readonly #unreachable = new Map<number, BrokerState>();
  readonly #tryingIds = new Set<number>();

  constructor(context: BrokerContext, onChange: () => void) {
    this.#context = context;
    this.#onChange = onChange;
  }

  get unreachable(): BrokerState[] {
    return [...this.#unreachable.values()];
  }

  check(overdueLeaderIds: readonly number[]): void {
    const { metadata, onFailure } = this.#context;
    for (const brokerId of new Set([...overdueLeaderIds, ...this.#unreachable.keys()])) {
      const broker = metadata.cluster.brokers.get(brokerId);
      if (broker?.fenced !== false) this.#unreachable.delete(brokerId);
      else if (!this.#tryingIds.has(brokerId)) this.#try(broker).catch(onFailure);
    }
  }

  async #try(broker: BrokerState): Promise<void> {
    const { controllerContact, logger } = this.#context;
    const { brokerId } = broker;
    this.#tryingIds.add(brokerId);
    try {
      // A broker that takes a whole session to answer is as good as gone.
      (
        await connectToBroker(this.#context, brokerId, {
          connectTimeoutMs: controllerContact.sessionTimeoutMs,
        })
      ).close();
      if (this.#unreachable.delete(brokerId))
        logger.info({ otherId: brokerId }, 'a broker can be reached again');
    } catch (error) {
      if (!(error instanceof ConnectionError)) throw error;
      const isNews = !this.#unreachable.has(brokerId);
      this.#unreachable.set(brokerId, broker);
      if (!isNews) return;
      logger.warn(
        { otherId: brokerId, problem: error.message },
        'a broker that is not fenced cannot be reached',
      );
      this.#onChange();
    } finally {
      this.#tryingIds.delete(brokerId);
    }
  }
}
