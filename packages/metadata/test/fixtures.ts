import fc from 'fast-check';
import {
  type BrokerState,
  type ChangeInit,
  EMPTY_POSITION,
  type Entry,
  type Journal,
  makeEntry,
  MetadataCopy,
  type PartitionState,
} from '../src/index.ts';

export const SEEDED = { seed: 20_250_101, numRuns: 200 };

export const id = (byte: number): string => Buffer.alloc(16, byte).toString('base64url');

export function broker(brokerId: number, fields: Partial<BrokerState> = {}): BrokerState {
  return {
    brokerId,
    incarnationId: id(0xa1),
    directoryId: id(0xd1),
    rack: null,
    endpoints: [{ listener: 'PLAINTEXT', host: 'b', port: 9092 }],
    minInsyncReplicas: 2,
    uncleanLeaderElection: false,
    brokerEpoch: 1,
    fenced: false,
    shuttingDown: false,
    retiring: false,
    ...fields,
  };
}

export function partition(
  topicId: string,
  index: number,
  fields: Partial<PartitionState> = {},
): PartitionState {
  return {
    topicId,
    index,
    replicas: [1, 2, 3],
    addingReplicas: [],
    removingReplicas: [],
    isr: [1, 2, 3],
    elr: [],
    lastKnownElr: [],
    leader: 1,
    leaderEpoch: 0,
    partitionEpoch: 0,
    ...fields,
  };
}

export function newTopic(name: string, topicId: string): ChangeInit {
  return { topics: [{ topicId, name, settings: [] }], partitions: [partition(topicId, 0)] };
}

/** The entries that make `changes` in turn, after `from`. */
export function history(changes: readonly ChangeInit[], from = EMPTY_POSITION, term = 1): Entry[] {
  const entries: Entry[] = [];
  for (const change of changes) entries.push(makeEntry(entries.at(-1)?.position ?? from, term, change));
  return entries;
}

export class MemoryJournal implements Journal {
  values: Buffer[] = [];
  /** Each write waits for it, as for a sync. */
  synced = Promise.resolve();

  async *read() {
    yield* this.values;
  }

  async append(values: readonly Buffer[]) {
    await this.synced;
    this.values.push(...values);
  }

  async restart(value: Buffer) {
    await this.synced;
    this.values = [value];
  }
}

export async function copyOf(
  entries: readonly Entry[],
  journal = new MemoryJournal(),
): Promise<MetadataCopy> {
  const copy = await MetadataCopy.open(journal);
  if (!(await copy.append(entries))) throw new Error('The entries are not a history');
  return copy;
}

const small = fc.integer({ min: 1, max: 4 });
const counter = fc.maxSafeNat();

/** From few enough parts that ACLs often overlap. */
export const anyAcl = fc.record(
  {
    resourceType: fc.constantFrom(2, 3),
    resourceName: fc.constantFrom('*', 'a', 'ab', 'abc', 'b'),
    patternType: fc.constantFrom(3, 4),
    principal: fc.constantFrom('User:ann', 'User:bo', 'User:*'),
    host: fc.constantFrom('*', '*', '10.0.0.1', '0:0:0:0:0:0:0:1'),
    operation: fc.constantFrom(2, 3, 4, 8, 10, 11),
    permissionType: fc.constantFrom(2, 3, 3),
  },
  { noNullPrototype: true },
);

const anyCredential = small.map((byte) => {
  const key = Buffer.alloc(32, byte);
  return { mechanism: 1, iterations: 4096, salt: Buffer.of(byte), storedKey: key, serverKey: key };
});

/** Any change that fits any state. */
export const anyChange: fc.Arbitrary<ChangeInit> = fc.oneof(
  fc
    .tuple(small, counter, fc.boolean(), fc.option(fc.string({ unit: 'grapheme' })))
    .map(([brokerId, brokerEpoch, fenced, rack]) => ({
      brokers: [broker(brokerId, { brokerEpoch, fenced, rack })],
      lastBrokerEpoch: brokerEpoch,
    })),
  small.map((brokerId) => ({ removedBrokerIds: [brokerId] })),
  small.map((controllerId) => ({ controllerIds: [controllerId] })),
  fc.tuple(small, small, fc.nat(), fc.string()).map(([topic, count, leaderEpoch, value]) => ({
    topics: [{ topicId: id(topic), name: `t${topic}`, settings: [{ name: 'retention.ms', value }] }],
    partitions: Array.from({ length: count }, (_, index) => partition(id(topic), index, { leaderEpoch })),
  })),
  small.map((topic) => ({ deletedTopicIds: [id(topic)] })),
  fc.record({ nextProducerId: counter, minLeaderEpoch: fc.nat() }),
  fc.record({ acls: fc.array(anyAcl), removedAcls: fc.array(anyAcl) }),
  fc
    .tuple(small, fc.array(anyCredential, { maxLength: 1 }))
    .map(([user, credentials]) => ({ users: [{ name: `u${user}`, credentials }] })),
  fc.tuple(fc.boolean(), anyCredential).map(([isOn, credential]) => ({
    authentication: { isOn, decoyKey: 'key' },
    flagPasswords: [{ name: 'admin', credential }],
  })),
);
