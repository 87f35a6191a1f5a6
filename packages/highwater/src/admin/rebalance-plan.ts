import { balance, type BrokerDescription, type Placement, type TopicPartition } from '@highwater/client';

type Broker = Pick<BrokerDescription, 'id' | 'rack'>;
type Partition = TopicPartition & { readonly replicas: readonly number[] };
type RackOf = (brokerId: number) => string | number;

export interface PlannedMove extends Partition {
  readonly from: readonly number[];
}

/**
 * The moves that, in this order of importance, spread each partition evenly over the racks, even out the brokers'
 * numbers of replicas, and copy the fewest replicas. On those replicas it then evens out the preferred leaders,
 * changing the fewest. Every replica must be on one of `brokers`. A broker without a rack is a rack of its own.
 */
export function planRebalance(partitions: readonly Partition[], brokers: readonly Broker[]): PlannedMove[] {
  const ids = brokers.map(({ id }) => id);
  const racks = new Map(brokers.map(({ id, rack }) => [id, rack]));
  const rackOf: RackOf = (id) => racks.get(id) ?? id;

  const placed = partitions.map((partition) => {
    const placement: Placement = {
      topic: partition.topic,
      original: partition.replicas,
      holders: spreadOverRacks(partition.replicas, ids, rackOf),
      candidatesFor: (from) =>
        ids.filter(
          (to) => !placement.holders.includes(to) && rackGain(placement.holders, from, to, rackOf) === 0,
        ),
    };
    return { partition, placement };
  });
  balance(
    placed.map(({ placement }) => placement),
    ids,
  );

  const led = placed.map(({ partition, placement }) => {
    const replicas = inOldOrder(partition.replicas, placement.holders);
    const leadership: Placement = {
      topic: partition.topic,
      original: partition.replicas.slice(0, 1),
      holders: replicas.slice(0, 1),
      candidatesFor: (from) => replicas.filter((to) => to !== from),
    };
    return { partition, replicas, leadership };
  });
  balance(
    led.map(({ leadership }) => leadership),
    ids,
  );

  return led
    .map(({ partition: { topic, partition, replicas: from }, replicas, leadership }) => {
      return { topic, partition, from, replicas: [...new Set([...leadership.holders, ...replicas])] };
    })
    .filter(({ from, replicas }) => from.join() !== replicas.join());
}

/** Above zero if the partition is spread more evenly with `to` in place of `from`, and below if less. */
function rackGain(replicas: readonly number[], from: number, to: number, rackOf: RackOf): number {
  const mates = (id: number): number =>
    replicas.filter((other) => other !== from && rackOf(other) === rackOf(id)).length;
  return mates(from) - mates(to);
}

/** Takes from the fullest rack for the emptiest, so no replica moves twice. Which brokers is left for `balance` to improve. */
function spreadOverRacks(replicas: readonly number[], ids: readonly number[], rackOf: RackOf): number[] {
  const holders = [...replicas];
  while (new Set(holders.map(rackOf)).size < holders.length) {
    let best = { gain: 0, at: 0, to: 0 };
    for (const [at, from] of holders.entries()) {
      for (const to of ids.filter((id) => !holders.includes(id))) {
        const gain = rackGain(holders, from, to, rackOf);
        if (gain > best.gain) best = { gain, at, to };
      }
    }
    if (best.gain === 0) break;
    holders[best.at] = best.to;
  }
  return holders;
}

/** Each newcomer takes the place of a broker that has left. */
function inOldOrder(before: readonly number[], after: readonly number[]): number[] {
  const newcomers = after.filter((id) => !before.includes(id));
  return before.map((id) => (after.includes(id) ? id : (newcomers.shift() ?? id)));
}
