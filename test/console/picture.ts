/**
 * Takes docs/console.png: a topic of a busy cluster of three brokers, one of which has just been stopped.
 *
 *     npm run build && node --import tsx test/console/picture.ts
 */
import { randomInt } from 'node:crypto';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Admin, Producer } from '@highwater/client';
import { repoRoot } from '../support/paths.ts';
import { startCluster } from '../support/start-cluster.ts';
import { launchChromium } from './chromium.ts';

const MAX_PICTURE_BYTES = 200_000;
const ITEMS = ['kettle', 'lantern', 'rope', 'compass', 'oar', 'tide table', 'anchor'];
const STATES = ['placed', 'paid', 'packed', 'shipped'];

function order(): { key: string; value: string } {
  const item = ITEMS[randomInt(ITEMS.length)];
  const value = {
    state: STATES[randomInt(STATES.length)],
    item,
    quantity: randomInt(1, 5),
    cents: randomInt(5, 200) * 100 - 1,
  };
  return { key: `order-${randomInt(10_000, 99_999)}`, value: JSON.stringify(value) };
}

await using cluster = await startCluster({ brokers: 3 });
await using admin = new Admin({ bootstrap: cluster.bootstrap });
await using producer = new Producer({ bootstrap: cluster.bootstrap });
await using browser = await launchChromium();

await admin.createTopic({ name: 'orders', partitions: 3 });
await producer.sendAll('orders', Array.from({ length: 40_000 }, order));
let isBusy = true;
const traffic = (async () => {
  while (isBusy)
    await Promise.all([
      producer.sendAll('orders', Array.from({ length: randomInt(5, 20) }, order)),
      sleep(25),
    ]);
})();

const page = await browser.newPage({ viewport: { width: 1280, height: 906 }, reducedMotion: 'reduce' });
await page.goto(`${cluster.httpUrl}/console#/topics/orders`);
await sleep(9_000);
await cluster.stopBroker(3);
await page.getByText('1 broker down').waitFor();
await sleep(3_000);
const path = join(repoRoot, 'docs/console.png');
await page.screenshot({ path });
isBusy = false;
await traffic;

const { size } = statSync(path);
if (size > MAX_PICTURE_BYTES)
  throw new Error(`${path} has ${size} bytes, which is over ${MAX_PICTURE_BYTES}`);
console.log(`${path}: ${size} bytes`);
