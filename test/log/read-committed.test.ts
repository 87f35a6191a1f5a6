import { randomBytes } from 'node:crypto';
import { buildBatch } from '@highwater/log-engine/records';
import { EndTxn, ErrorCode, FindCoordinator, InitProducerId, Produce } from '@highwater/protocol';
import { expect, test } from 'vitest';
import { isToClientOf, strace } from '../broker/strace.ts';
import { connectTo, createTopic, fetchPartitions, ownHighwater } from '../broker/support.ts';
import { describeWith, eventually } from '../support/index.ts';

const BATCH_COUNT = 8;
const VALUE_BYTES = 1_000_000;

describeWith(['strace'], 'a read_committed fetch', () => {
  test('lists an aborted transaction, and its records still leave by sendfile', async () => {
    const trace = strace(['sendfile']);
    const server = await ownHighwater({ wrapper: trace.wrapper, args: ['--io', 'zero-copy'] });
    const wire = await connectTo(server);
    const topic = await createTopic(wire);
    const transactionalId = 'large';
    const { producerId, producerEpoch } = await eventually(async () => {
      await wire.request(FindCoordinator, 3, { key: transactionalId, keyType: 1 });
      const response = await wire.request(InitProducerId, 5, {
        transactionalId,
        transactionTimeoutMs: 60_000,
      });
      expect(response.errorCode).toBe(ErrorCode.NONE);
      return response;
    });
    for (let baseSequence = 0; baseSequence < BATCH_COUNT; baseSequence++) {
      const stamp = { producerId, producerEpoch, baseSequence, isTransactional: true };
      const records = buildBatch([{ value: randomBytes(VALUE_BYTES), timestampMs: Date.now() }], stamp);
      const topicData = [{ name: topic.name, partitionData: [{ index: 0, records }] }];
      await wire.request(Produce, 12, { transactionalId, acks: -1, timeoutMs: 30_000, topicData });
    }
    await wire.request(EndTxn, 5, { transactionalId, producerId, producerEpoch, committed: false });
    const [fetched] = await fetchPartitions(wire, topic, [{}], { isolationLevel: 1, maxWaitMs: 20_000 });
    await server.stop();

    expect([fetched.lastStableOffset, fetched.abortedTransactions]).toEqual([
      BATCH_COUNT + 1,
      [{ producerId, firstOffset: 0 }],
    ]);
    const sent = trace.calls().filter((call) => isToClientOf(server, call) && call.result > 0);
    expect(sent.reduce((sum, { result }) => sum + result, 0)).toBeGreaterThan(
      0.9 * BATCH_COUNT * VALUE_BYTES,
    );
  });
});
