import { KafkaError } from '../errors.ts';
import type { BrokerDescription, PartitionDescription } from '../types.ts';

type Partition = Pick<PartitionDescription, 'replicas' | 'isr'>;
type Broker = Pick<BrokerDescription, 'id' | 'rack'>;

/** One partition's replicas while they are being chosen. */
interface Choice {
  /** Those that it keeps whatever the balance. */
  readonly fixed: readonly number[];
  readonly candidates: readonly number[];
  /** Candidates to take only for want of others. */
  readonly lagging: readonly number[];
  readonly chosen: number[];
}

interface Swap {
  readonly choice: Choice;
  readonly from: number;
  readonly to: number;
}

/**
 * The replicas of each partition once it has `count` of them. No replica moves: a partition only gains some, on
 * `brokers`, or only loses some, lagging ones first. The choice spreads a partition over as many racks as it can,
 * then the topic evenly over the brokers, and then favours brokers that appear least often in `elsewhere`.
 */
export function placeReplicas(
  partitions: readonly Partition[],
  count: number,
  brokers: readonly Broker[],
  elsewhere: readonly number[],
): number[][] {
  const choices = partitions.map((partition) => choiceOf(partition, count, brokers));
  const placement = new Placement(choices, brokers, elsewhere);
  for (const choice of choices) {
    while (choice.fixed.length + choice.chosen.length < count) placement.addTo(choice);
  }
  placement.level();
  return choices.map(({ fixed, chosen }) => [...fixed, ...chosen]);
}

function choiceOf({ replicas, isr }: Partition, count: number, brokers: readonly Broker[]): Choice {
  if (replicas.length <= count) {
    const candidates = brokers.map(({ id }) => id).filter((id) => !replicas.includes(id));
    return { fixed: replicas, candidates, lagging: [], chosen: [] };
  }
  // The preferred leader stays if it is in sync, so that leaders are as evenly spread as before.
  const lagging = replicas.filter((id) => !isr.includes(id));
  const ranked = [...replicas.filter((id) => isr.includes(id)), ...lagging];
  return { fixed: ranked.slice(0, 1), candidates: ranked.slice(1), lagging, chosen: [] };
}

class ReplicaCounts {
  readonly #counts = new Map<number, number>();

  constructor(ids: readonly number[]) {
    for (const id of ids) this.add(id, 1);
  }

  of(id: number): number {
    return this.#counts.get(id) ?? 0;
  }

  add(id: number, amount: number): void {
    this.#counts.set(id, this.of(id) + amount);
  }
}

class Placement {
  readonly #choices: readonly Choice[];
  readonly #racks: ReadonlyMap<number, string | null>;
  readonly #inTopic: ReplicaCounts;
  readonly #elsewhere: ReplicaCounts;

  constructor(choices: readonly Choice[], brokers: readonly Broker[], elsewhere: readonly number[]) {
    this.#choices = choices;
    this.#racks = new Map(brokers.map(({ id, rack }) => [id, rack]));
    this.#inTopic = new ReplicaCounts(choices.flatMap(({ fixed }) => fixed));
    this.#elsewhere = new ReplicaCounts(elsewhere);
  }

  addTo(choice: Choice): void {
    const [best] = unchosen(choice).sort(
      (a, b) =>
        this.#cost(choice, a) - this.#cost(choice, b) ||
        this.#inTopic.of(a) - this.#inTopic.of(b) ||
        this.#elsewhere.of(a) - this.#elsewhere.of(b),
    );
    if (best === undefined) {
      throw new KafkaError('BROKER_NOT_AVAILABLE', 'Too few brokers are running for that many replicas', {
        retriable: true,
      });
    }
    choice.chosen.push(best);
    this.#inTopic.add(best, 1);
  }

  /** Choosing one partition at a time can leave the last ones only full brokers. Each pass narrows a gap. */
  level(): void {
    for (let swaps = this.#findSwapChain(); swaps !== undefined; swaps = this.#findSwapChain()) {
      for (const { choice, from, to } of swaps) {
        choice.chosen[choice.chosen.indexOf(from)] = to;
        this.#inTopic.add(from, -1);
        this.#inTopic.add(to, 1);
      }
    }
  }

  /** A chain of swaps that passes one replica from a broker to another that has at least two fewer. */
  #findSwapChain(): Swap[] | undefined {
    for (const source of new Set(this.#choices.flatMap(({ chosen }) => chosen))) {
      // A map is iterated as it grows, which makes this a breadth-first search.
      const chains = new Map<number, Swap[]>([[source, []]]);
      for (const [from, chain] of chains) {
        if (this.#inTopic.of(source) - this.#inTopic.of(from) >= 2) return chain;
        for (const choice of this.#choices) {
          if (!choice.chosen.includes(from) || chain.some((swap) => swap.choice === choice)) continue;
          for (const to of unchosen(choice)) {
            if (chains.has(to) || this.#cost(choice, to, from) > this.#cost(choice, from, from)) continue;
            chains.set(to, [...chain, { choice, from, to }]);
          }
        }
      }
    }
    return undefined;
  }

  /** What speaks against a broker, balance apart, beside the partition's replicas other than `without`. */
  #cost({ fixed, chosen, lagging }: Choice, id: number, without?: number): number {
    const rack = this.#racks.get(id) ?? null;
    const peers = [...fixed, ...chosen].filter((peer) => peer !== without);
    const rackMates = rack === null ? 0 : peers.filter((peer) => this.#racks.get(peer) === rack).length;
    return lagging.includes(id) ? peers.length + 1 + rackMates : rackMates;
  }
}

function unchosen({ candidates, chosen }: Choice): number[] {
  return candidates.filter((id) => !chosen.includes(id));
}
