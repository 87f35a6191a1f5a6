import { Producer, type ProducerOptions, type SendOutcome } from '@highwater/client';
import {
  isControl,
  isTransactional,
  type Log,
  producerId,
  readMarker,
  readRecords,
} from '@highwater/log-engine';
import { show } from '../world/describe-message.ts';
import type { Dice } from '../world/dice.ts';
import { Violation } from '../world/world.ts';
import { type Run, TABLE_TOPIC } from './run.ts';

const KEY_COUNT = 8;

/** Compacts at every chance, and drops tombstones well within a fault. */
export const TABLE_SETTINGS = {
  'cleanup.policy': 'compact',
  'delete.retention.ms': '300',
  'min.cleanable.dirty.ratio': '0.01',
  'segment.bytes': '1024',
};

type Batch = Awaited<ReturnType<typeof readRecords>>;

interface Write {
  readonly key: string;
  readonly value: string | null;
  readonly outcome: SendOutcome | undefined;
}

/** What a reader of the whole log's committed records ends up with. A deleted key has no entry. */
export async function tableOf(log: Log): Promise<Map<string, string>> {
  const committed: Batch[] = [];
  const open = new Map<number, Batch[]>();
  for await (const batch of log.readBatches(log.logStartOffset)) {
    const [id, marker] = [producerId(batch), readMarker(batch)];
    if (marker !== undefined) {
      if (marker.isCommit) committed.push(...(open.get(id) ?? []));
      open.delete(id);
    } else if (!isControl(batch)) {
      const records = await readRecords(batch, { maxDecompressedBytes: 2 ** 20 });
      if (isTransactional(batch)) open.set(id, [...(open.get(id) ?? []), records]);
      else committed.push(records);
    }
  }
  const table = new Map<string, string>();
  for (const { key, value } of committed.flat().sort((a, b) => a.offset - b.offset)) {
    if (value === null) table.delete(String(key));
    else table.set(String(key), value.toString('latin1'));
  }
  return table;
}

/** Sets and deletes a few keys of the compacted topic. */
export class TableWriter {
  readonly #run: Run;
  readonly #dice: Dice;
  readonly #writes: Write[] = [];

  constructor(run: Run) {
    this.#run = run;
    this.#dice = run.sim.dice.fork();
  }

  /** Resolves once healing has begun and every send has ended. */
  async work(options: ProducerOptions): Promise<void> {
    const dice = this.#dice;
    const producer = new Producer({
      ...options,
      batchBytes: 256,
      bufferBytes: 2 ** 20,
      autoCreateTopics: false,
    });
    const calls: Promise<unknown>[] = [];
    while (await this.#run.wait(dice.scale(5, 600))) {
      const key = `k${dice.int(1, KEY_COUNT)}`;
      const value = dice.chance(0.3) ? null : `v${calls.length}`.padEnd(120, '.');
      const sent = producer.sendAll(TABLE_TOPIC, [{ partition: 0, key, value }]);
      calls.push(sent.then(([outcome]) => this.#writes.push({ key, value, outcome })));
    }
    await Promise.all(calls);
    await producer.close();
  }

  /** Each key holds its last acknowledged write, or one whose outcome is unknown. Call it once the replicas agree. */
  async check(): Promise<void> {
    const { cluster } = this.#run;
    const log = cluster.broker(cluster.partition(TABLE_TOPIC).leader).log(TABLE_TOPIC);
    if (log === undefined) throw new Violation('no-progress', `${TABLE_TOPIC} has no log after healing`);
    const table = await tableOf(log);
    const offsetOf = ({ outcome }: Write): number => (outcome?.status === 'stored' ? outcome.offset : -1);
    for (const key of new Set([...table.keys(), ...this.#writes.map((write) => write.key)])) {
      const own = this.#writes.filter((write) => write.key === key);
      const [last] = own.filter((write) => offsetOf(write) >= 0).sort((a, b) => offsetOf(b) - offsetOf(a));
      const unknown = own.filter(({ outcome }) => outcome?.status === 'unknown');
      const found = table.get(key) ?? null;
      if (![last?.value ?? null, ...unknown.map(({ value }) => value)].includes(found))
        throw new Violation(
          'wrong-last-value',
          `${key} is ${show(found)}, and was last set to ${show(last?.value)}`,
        );
    }
  }
}
