import { CreateTopics, FindCoordinator, ListOffsets, OffsetFetch } from '@highwater/protocol';
import { Dice } from './dice.ts';
import type { Pair } from './pair.ts';

export const UNKNOWN_ID = 'dW5rbm93bi10b3BpYy1pZA';

/** Two servers in the same state, and the dice that choose what to ask them next. */
export class Scene {
  readonly pair: Pair;
  readonly dice: Dice;
  readonly startMs = Date.now();
  /** Each has two partitions. */
  readonly topics: { name: string; topicId: string }[] = [];
  readonly #seed: number;
  #nameCount = 0;

  constructor(pair: Pair, seed: number) {
    this.pair = pair;
    this.dice = new Dice(seed);
    this.#seed = seed;
  }

  async setUp(): Promise<void> {
    this.topics.push(await this.newTopic(), await this.newTopic({ 'max.message.bytes': '2000' }));
    await this.newGroup();
  }

  newName(): string {
    return `s${this.#seed}-${++this.#nameCount}`;
  }

  async newTopic(settings = {}) {
    const name = this.newName();
    const configs = Object.entries(settings).map(([key, value]) => ({ name: key, value }));
    const topics = [{ name, numPartitions: 2, replicationFactor: 1, assignments: [], configs }];
    const [{ topicId }] = await this.pair.ask(
      CreateTopics,
      7,
      { topics },
      { excuse: (response) => response.topics.map((topic) => ({ topicId: topic.topicId })) },
    );
    const partitions = [0, 1].map((partitionIndex) => ({ partitionIndex, timestamp: -1 }));
    await this.pair.untilNoError(ListOffsets, 7, { replicaId: -1, topics: [{ name, partitions }] });
    return { name, topicId };
  }

  /** The id of a group that does not exist yet, whose coordinator is ready. */
  async newGroup(): Promise<string> {
    const groupId = this.newName();
    await this.pair.untilNoError(FindCoordinator, 3, { key: groupId });
    await this.pair.untilNoError(OffsetFetch, 7, { groupId, topics: null });
    return groupId;
  }

  topicName(): string {
    return this.dice.mostly(this.dice.pick(...this.topics).name, 'missing', 'bad name!');
  }

  /** For requests that name a topic in some versions and give its id in others. */
  withId(name: string) {
    return this.topics.find((topic) => topic.name === name) ?? { name, topicId: UNKNOWN_ID };
  }

  partition(): number {
    return this.dice.mostly(this.dice.int(0, 1), 0, 9, -1);
  }
}
