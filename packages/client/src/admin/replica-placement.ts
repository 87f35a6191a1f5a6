import { KafkaError } from '../errors.ts';
import { groupBy } from '../partitions.ts';
import type { BrokerDescription, PartitionDescription } from '../types.ts';
import { balance, type Placement } from './balance.ts';

type Partition = Pick<PartitionDescription, 'replicas' | 'isr'>;
type Broker = Pick<BrokerDescription, 'id' | 'rack'>;
type Racks = ReadonlyMap<number, string | null>;

/** One partition's replicas while they are being chosen. */
interface Choice {
  /** Those that it keeps whatever the balance. */
  readonly fixed: readonly number[];
  readonly candidates: readonly number[];
  /** Candidates to take only for want of others. */
  readonly lagging: readonly number[];
  readonly chosen: number[];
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
  const racks = new Map(brokers.map(({ id, rack }) => [id, rack]));
  const [inTopic, inOthers] = [countsOf(choices.flatMap(({ fixed }) => fixed)), countsOf(elsewhere)];
  for (const choice of choices) {
    while (choice.fixed.length + choice.chosen.length < count) {
      const [best] = unchosen(choice).sort(
        (a, b) =>
          costOf(choice, racks, a) - costOf(choice, racks, b) ||
          (inTopic.get(a) ?? 0) - (inTopic.get(b) ?? 0) ||
          (inOthers.get(a) ?? 0) - (inOthers.get(b) ?? 0),
      );
      if (best === undefined) {
        const message = 'Too few brokers are running for that many replicas';
        throw new KafkaError('BROKER_NOT_AVAILABLE', message, { retriable: true });
      }
      choice.chosen.push(best);
      inTopic.set(best, (inTopic.get(best) ?? 0) + 1);
    }
  }
  // Choosing one partition at a time can leave the last ones only brokers that have their share already.
  const placements = choices.map(({ fixed, chosen, ...rest }): Placement => {
    const holders = [...fixed, ...chosen];
    const candidatesFor = (from: number): number[] => {
      const now = { ...rest, fixed, chosen: holders.slice(fixed.length) };
      const isAsGood = (to: number): boolean =>
        costOf(now, racks, to, from) === costOf(now, racks, from, from);
      return fixed.includes(from) ? [] : unchosen(now).filter(isAsGood);
    };
    return { topic: '', original: [...holders], holders, candidatesFor };
  });
  balance(placements, [...new Set(choices.flatMap(({ candidates }) => candidates))]);
  return placements.map(({ holders }) => holders);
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

function countsOf(ids: readonly number[]): Map<number, number> {
  return new Map([...groupBy(ids, (id) => id)].map(([id, { length }]) => [id, length]));
}

/** What speaks against a broker, balance apart, beside the partition's replicas other than `without`. */
function costOf({ fixed, chosen, lagging }: Choice, racks: Racks, id: number, without?: number): number {
  const rack = racks.get(id) ?? null;
  const peers = [...fixed, ...chosen].filter((peer) => peer !== without);
  const rackMates = rack === null ? 0 : peers.filter((peer) => racks.get(peer) === rack).length;
  return lagging.includes(id) ? peers.length + 1 + rackMates : rackMates;
}

function unchosen({ candidates, chosen }: Choice): number[] {
  return candidates.filter((id) => !chosen.includes(id));
}
