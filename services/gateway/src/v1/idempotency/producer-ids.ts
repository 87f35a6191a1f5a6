const MAX_EPOCH = 2 ** 15 - 1;

export interface Identity {
  readonly producerId: number;
  readonly producerEpoch: number;
  /** A cluster that was wiped may give the same id to somebody else. */
  readonly clusterId: string | null;
}

export interface IdSource {
  readonly clusterId: () => string | null;
  readonly newProducerId: () => Promise<number>;
}

/**
 * Gives each plan a producer id and epoch of its own. They are counted in this process's memory and nowhere else,
 * so whatever becomes of the store, a broker cannot take one plan's batch for a repeat of another's.
 *
 * Under a new epoch every partition starts at sequence 0, so nothing carries over from the id's last plan: not a
 * refused batch, a recreated topic, or a broker that has forgotten the id. Ids are used again only to keep the
 * brokers' tables of producers short.
 */
export class ProducerIds {
  readonly #source: IdSource;
  readonly #idle: Identity[] = [];

  constructor(source: IdSource) {
    this.#source = source;
  }

  async take(): Promise<Identity> {
    const clusterId = this.#source.clusterId();
    for (let idle = this.#idle.pop(); idle !== undefined; idle = this.#idle.pop()) {
      if (idle.clusterId === clusterId) return idle;
    }
    return { producerId: await this.#source.newProducerId(), producerEpoch: 0, clusterId };
  }

  /**
   * Only for a plan that nobody will need to send again, since the next epoch makes the brokers refuse its
   * batches. An id that is not given back is retired.
   */
  giveBack(identity: Identity): void {
    const producerEpoch = identity.producerEpoch + 1;
    if (producerEpoch <= MAX_EPOCH) this.#idle.push({ ...identity, producerEpoch });
  }
}
