/**
 * The demo profile: steady traffic through the gateway, two groups that keep up, and one that falls behind.
 * Node runs this file as it is, so it imports only Node's own modules.
 */
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';

const gatewayUrl = process.argv[2] ?? 'http://localhost:8080';
const password = process.env.HIGHWATER_ADMIN_PASSWORD;
const login = password && { authorization: `Basic ${Buffer.from(`admin:${password}`).toString('base64')}` };

const TICK_MS = 250;
const REQUEST_TIMEOUT_MS = 30_000;
const RETRY_MS = 1_000;
/** The slow group loses ground for this long, and then catches up. */
const LAG_CYCLE_MS = 240_000;
/** A demo that is left running keeps about an hour of records. */
const topicConfig = { 'retention.ms': 3_600_000, 'segment.ms': 600_000 };

interface Stream {
  readonly topic: string;
  readonly partitions: number;
  readonly recordsPerTick: number;
  readonly makeRecord: () => { key?: string; value: unknown };
}

const orders: Stream = {
  topic: 'demo-orders',
  partitions: 3,
  recordsPerTick: 5,
  makeRecord: () => ({ key: `customer-${randomInt(500)}`, value: { totalCents: randomInt(100, 20_000) } }),
};

const clicks: Stream = {
  topic: 'demo-clicks',
  partitions: 6,
  recordsPerTick: 50,
  makeRecord: () => ({
    key: `visitor-${randomInt(5_000)}`,
    value: { path: `/products/${randomInt(1_000)}`, dwellMs: randomInt(30_000) },
  }),
};

async function post(path: string, body: unknown): Promise<Response> {
  return fetch(`${gatewayUrl}/v1${path}`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...login },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  });
}

async function bodyOf(response: Response, ...alsoFine: number[]): Promise<string> {
  const text = await response.text();
  if (response.ok || alsoFine.includes(response.status)) return text;
  throw new Error(`${response.status} ${text.slice(0, 500)}`);
}

/** Outlasts any outage, since killing things is what the demo is for. */
async function persist(task: string, attempt: () => Promise<unknown>): Promise<void> {
  while (true) {
    try {
      await attempt();
      return;
    } catch (error) {
      console.error(JSON.stringify({ service: 'demo', task, msg: String(error) }));
      await sleep(RETRY_MS);
    }
  }
}

function createTopic({ topic: name, partitions }: Stream): Promise<void> {
  return persist(`create ${name}`, async () =>
    bodyOf(await post('/topics', { name, partitions, config: topicConfig }), 409),
  );
}

async function produce({ topic, recordsPerTick, makeRecord }: Stream): Promise<never> {
  while (true) {
    const records = Array.from({ length: randomInt(1, 2 * recordsPerTick) }, makeRecord);
    const send = async (): Promise<string> => bodyOf(await post(`/topics/${topic}/records`, records));
    await Promise.all([persist(`produce to ${topic}`, send), sleep(TICK_MS)]);
  }
}

/** Polls once a second, for at most as many records as `limit` says at the time. */
async function consume(group: string, { topic }: Stream, limit: () => number): Promise<never> {
  const pollAndAck = async (): Promise<void> => {
    const page = await bodyOf(await post(`/groups/${group}/poll`, { topics: [topic], limit: limit() }));
    const { records, receipt } = JSON.parse(page) as { records: unknown[]; receipt: unknown };
    if (records.length > 0) await bodyOf(await post(`/groups/${group}/ack`, { receipt }));
  };
  while (true) await Promise.all([persist(`consume as ${group}`, pollAndAck), sleep(1_000)]);
}

const keepUp = (): number => 2_000;

/** Half the rate of the clicks for three quarters of each cycle. */
function fallBehind(): number {
  const isCatchingUp = performance.now() % LAG_CYCLE_MS > 0.75 * LAG_CYCLE_MS;
  return isCatchingUp ? 1_000 : 100;
}

await Promise.all([createTopic(orders), createTopic(clicks)]);
await Promise.all([
  produce(orders),
  produce(clicks),
  consume('demo-billing', orders, keepUp),
  consume('demo-search', clicks, keepUp),
  consume('demo-analytics', clicks, fallBehind),
]);
