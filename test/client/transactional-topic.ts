import { randomBytes } from 'node:crypto';
import type { ClientOptions } from '@highwater/client';
import { expect } from 'vitest';
import { eventually, uniqueName } from '../support/index.ts';
import { clientsOf } from './support.ts';

/** A topic of one partition, and ways to write numbers to it. Each call ends once its marker is stored too. */
export async function transactionalTopic(
  server: { readonly bootstrap: string },
  options: Partial<ClientOptions> = {},
) {
  const clients = clientsOf(server);
  const admin = clients.admin(options);
  const { name: topic } = await admin.createTopic({
    name: uniqueName('txn'),
    partitions: 1,
    replicationFactor: 1,
  });
  const newProducer = () => clients.producer({ ...options, transactionalId: uniqueName('writer') });
  const usualProducer = newProducer();
  let endOffset = 0;

  async function open(numbers: number[], { producer = newProducer(), padBytes = 0 } = {}) {
    const records = numbers.map((value) => ({ key: randomBytes(padBytes), value: String(value) }));
    let end: (isCommit: boolean) => void;
    const decided = new Promise<boolean>((resolve) => (end = resolve));
    let outcome: Promise<unknown>;
    await new Promise((resolve, reject) => {
      outcome = producer.transaction(async (tx) => {
        resolve(await tx.sendAll(topic, records));
        if (!(await decided)) throw new Error('Aborted on purpose');
      });
      outcome.catch(reject);
    });
    endOffset += numbers.length;
    const finish = async (isCommit: boolean) => {
      end(isCommit);
      await (isCommit ? outcome : expect(outcome).rejects.toThrow('Aborted on purpose'));
      endOffset++;
      await eventually(async () =>
        expect(await admin.listOffsets(topic, 'latest')).toMatchObject([{ offset: endOffset }]),
      );
    };
    return { commit: () => finish(true), abort: () => finish(false) };
  }

  return {
    ...{ clients, admin, topic, open, at: { topic, partition: 0 } },
    commit: async (numbers: number[]) => (await open(numbers, { producer: usualProducer })).commit(),
    abort: async (numbers: number[], padBytes = 0) =>
      (await open(numbers, { producer: usualProducer, padBytes })).abort(),
  };
}
