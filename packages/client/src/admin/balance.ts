/**
 * Evens out how much each broker holds, with the fewest changes. It is a minimum-cost flow, solved by successive
 * shortest paths on a graph whose nodes are the brokers. An edge is a handover of something from one to another.
 */

/** The replicas of a partition, or its leadership. */
export interface Placement {
  readonly topic: string;
  /** Each holder that is not among these counts as a change. */
  readonly original: readonly number[];
  /** Changed in place. At the start it has no more changes than it must. */
  readonly holders: number[];
  /** The brokers that may now take over from a holder. */
  readonly candidatesFor: (from: number) => readonly number[];
}

/** The handovers between two brokers that add the same number of changes: -1, 0 or 1. */
interface Edge {
  readonly from: number;
  readonly to: number;
  readonly changes: number;
  readonly byTopic: Map<string, Set<Placement>>;
}

interface Path {
  readonly cost: number;
  readonly edges: readonly Edge[];
}

/** Minimises the sum of the squares of the brokers' loads, and then the changes. Ties go to evening out each topic. */
export function balance(placements: readonly Placement[], brokerIds: readonly number[]): void {
  const graph = new Graph(brokerIds);
  for (const placement of placements) graph.add(placement);
  for (let path = graph.bestPath(); path.length > 0; path = graph.bestPath()) {
    for (const { from, to, placement } of path.map((edge) => ({ ...edge, placement: graph.choose(edge) }))) {
      graph.remove(placement);
      placement.holders[placement.holders.indexOf(from)] = to;
      graph.add(placement);
    }
  }
}

class Graph {
  readonly #brokerIds: readonly number[];
  readonly #edges = new Map<number, Edge>();
  readonly #loads = new Map<number, number>();
  readonly #topicLoads = new Map<string, Map<number, number>>();

  constructor(brokerIds: readonly number[]) {
    this.#brokerIds = brokerIds;
  }

  add(placement: Placement): void {
    this.#count(placement, 1);
    for (const { byTopic } of this.#edgesOf(placement))
      byTopic.set(placement.topic, (byTopic.get(placement.topic) ?? new Set<Placement>()).add(placement));
  }

  remove(placement: Placement): void {
    this.#count(placement, -1);
    for (const { byTopic } of this.#edgesOf(placement)) {
      const ofTopic = byTopic.get(placement.topic);
      ofTopic?.delete(placement);
      if (ofTopic?.size === 0) byTopic.delete(placement.topic);
    }
  }

  /** The chain of handovers that improves things most, found by Bellman-Ford. Empty if none does. */
  bestPath(): readonly Edge[] {
    // Evenness outweighs any number of changes, and a change any number of steps. The fewest steps keep two
    // handovers of one partition from undoing each other's rack rule.
    const changeCost = this.#brokerIds.length + 1;
    const loadCost = 2 * changeCost ** 2;
    const loadOf = (id: number): number => this.#loads.get(id) ?? 0;
    const edges = [...this.#edges.values()].filter(({ byTopic }) => byTopic.size > 0);
    const paths = new Map<number, Path>(
      this.#brokerIds.map((id) => [id, { cost: -loadCost * loadOf(id), edges: [] }]),
    );
    for (let round = 0, isImproving = true; isImproving; round++) {
      if (round > this.#brokerIds.length) throw new Error('The handovers have a cycle that saves changes');
      isImproving = false;
      for (const edge of edges) {
        const before = paths.get(edge.from);
        const cost = (before?.cost ?? Infinity) + changeCost * edge.changes + 1;
        if (before === undefined || cost >= (paths.get(edge.to)?.cost ?? -Infinity)) continue;
        paths.set(edge.to, { cost, edges: [...before.edges, edge] });
        isImproving = true;
      }
    }
    let best: Path = { cost: 0, edges: [] };
    for (const [id, path] of paths) {
      const cost = path.cost + loadCost * (loadOf(id) + 1);
      if (cost < best.cost) best = { cost, edges: path.edges };
    }
    return best.edges;
  }

  /** One of the topic that is most uneven between the edge's two brokers, and if possible not from its first holder. */
  choose({ from, to, byTopic }: Edge): Placement {
    let best: { gap: number; placements: Iterable<Placement> } = { gap: -Infinity, placements: [] };
    for (const [topic, placements] of byTopic) {
      const loads = this.#topicLoads.get(topic);
      const gap = (loads?.get(from) ?? 0) - (loads?.get(to) ?? 0);
      if (gap > best.gap) best = { gap, placements };
    }
    for (const placement of best.placements) if (placement.original[0] !== from) return placement;
    const [placement] = best.placements;
    if (placement === undefined) throw new Error(`Broker ${from} has nothing for broker ${to}`);
    return placement;
  }

  #count({ topic, holders }: Placement, amount: number): void {
    const ofTopic = this.#topicLoads.get(topic) ?? new Map<number, number>();
    this.#topicLoads.set(topic, ofTopic);
    for (const loads of [this.#loads, ofTopic]) {
      for (const id of holders) loads.set(id, (loads.get(id) ?? 0) + amount);
    }
  }

  #edgesOf({ original, holders, candidatesFor }: Placement): Edge[] {
    const ids = this.#brokerIds;
    return holders.flatMap((from) =>
      candidatesFor(from).map((to) => {
        const changes = Number(original.includes(from)) - Number(original.includes(to));
        const key = 3 * (ids.indexOf(from) * ids.length + ids.indexOf(to)) + changes;
        const known = this.#edges.get(key);
        if (known !== undefined) return known;
        const edge = { from, to, changes, byTopic: new Map<string, Set<Placement>>() };
        this.#edges.set(key, edge);
        return edge;
      }),
    );
  }
}
