// A user's program. It is copied to where Highwater is installed, and compiled and run there.
import { Admin, Consumer, KafkaError, Producer, startCluster, type TestCluster } from 'highwater';

async function roundTrip({ bootstrap }: TestCluster): Promise<string> {
  await using admin = new Admin({ bootstrap });
  await admin.createTopic({ name: 'typed', partitions: 1 });
  await using producer = new Producer({ bootstrap, compression: 'zstd' });
  await producer.send('typed', { value: 'hello' });
  await using consumer = new Consumer({ bootstrap });
  await consumer.assign([{ topic: 'typed' }]);
  for await (const { value } of consumer) return value?.toString('utf8') ?? '';
  throw new KafkaError('CLIENT_CLOSED', 'No record came');
}

/** Each of these would compile if the types had fallen back to `any`. */
export async function mistakes(cluster: TestCluster, consumer: Consumer): Promise<void> {
  // @ts-expect-error The count is a number.
  await startCluster({ brokers: '3' });
  // @ts-expect-error There is no such method.
  await cluster.explode();
  // @ts-expect-error A value is a Buffer.
  for await (const { value } of consumer) value?.toUpperCase();
}

await using cluster = await startCluster();
console.log(await roundTrip(cluster));
