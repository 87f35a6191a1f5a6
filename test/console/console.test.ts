import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { clientsOf } from '../client/support.ts';
import { describeWith } from '../support/index.ts';
import { startCluster } from '../support/start-cluster.ts';
import { launchChromium } from './chromium.ts';
import { inspect, openTab, shows, tabTo } from './tab.ts';

const MARKUP = '<script>alert(1)</script><img src=x onerror=alert(2)>';
const LONG_TEST_MS = 180_000;

describeWith(['chromium'], 'the console', () => {
  let browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  async function start(options = {}) {
    const cluster = await startCluster({ logLevel: 'silent', ...options });
    onTestFinished(() => cluster.close());
    return cluster;
  }

  const main = (page) => page.getByRole('main');
  const button = (page, name) => page.getByRole('button', { name, exact: true });
  const link = (page, name) => page.getByRole('link', { name, exact: true }).first();
  const field = (page, name) => page.getByRole('textbox', { name, exact: true });
  const rows = (page) => page.getByRole('table', { name: 'Records' }).locator('tbody tr');

  async function press(target) {
    await tabTo(target);
    await target.page().keyboard.press('Enter');
  }

  async function type(target, text) {
    await tabTo(target);
    await target.page().keyboard.insertText(text);
  }

  test(
    'by keyboard alone: create a topic, produce, tail, and watch the ISR shrink and heal',
    async () => {
      const cluster = await start({ brokers: 3 });
      const page = await openTab(browser, cluster.httpUrl);
      expect(new URL(page.url()).pathname).toBe('/console');
      await shows(main(page), /Ready for writes.*3 of 3.*No topics yet/s);
      await inspect(page, 'cluster-empty');
      await press(link(page, 'Groups'));
      await shows(main(page), 'No groups yet');
      await inspect(page, 'groups-empty');
      await press(link(page, 'Topics'));
      await shows(main(page), 'No topics yet');
      await inspect(page, 'topics-empty');

      await press(button(page, 'New topic'));
      await type(field(page, 'Name'), 'no spaces');
      await page.keyboard.press('Enter');
      await shows(page.getByRole('dialog').getByRole('alert'), /name/);
      await inspect(page, 'new-topic');
      await page.keyboard.press('ControlOrMeta+A');
      await page.keyboard.insertText('orders');
      await type(page.getByRole('spinbutton', { name: 'Partitions' }), '1');
      await page.keyboard.press('Enter');

      const partition = page.getByRole('group', { name: 'Partition 0', exact: true });
      const tail = page.getByRole('region', { name: 'Tail' });
      await shows(partition, 'ISR 3 of 3');
      await shows(tail, 'Waiting for records');
      await inspect(page, 'topic-empty');
      await type(field(page, 'Value'), MARKUP);
      await press(button(page, 'Send'));
      await shows(main(page), 'Stored in partition 0 at offset 0');
      await shows(tail, MARKUP);
      expect(await main(page).locator('script, img').count()).toBe(0);

      const leaderRow = partition.getByRole('row').filter({ hasText: 'Leader' });
      const leader = Number(/Broker (\d)/.exec(await leaderRow.innerText())[1]);
      const itsRow = partition.getByRole('row').filter({ hasText: `Broker ${leader}` });
      await cluster.stopBroker(leader);
      await shows(partition, 'ISR 2 of 3');
      await shows(page.getByRole('banner'), '1 broker down');
      await press(button(page, 'Send'));
      await expect.poll(() => rows(page).count(), { timeout: 30_000 }).toBe(2);
      await shows(itsRow, /Out of sync.*No answer/s);
      await inspect(page, 'topic-degraded');

      await cluster.startBroker(leader);
      await shows(partition, /ISR 3 of 3.*High watermark 2/s);
      await shows(itsRow, /At the high watermark\s+2/);
      await shows(page.getByRole('banner'), 'Healthy');
    },
    LONG_TEST_MS,
  );

  test(
    'every page of a busy cluster shows what its clients did, and their words as text',
    async () => {
      const cluster = await start({ brokers: 3 });
      const clients = clientsOf(cluster);
      const [admin, producer] = [clients.admin(), clients.producer()];
      for (const name of ['orders', 'unused', `long.${'name'.repeat(60)}`])
        await admin.createTopic({ name, partitions: 3 });
      const orders = (count) =>
        Array.from({ length: count }, (_, n) => ({ partition: n % 3, key: `o-${n}`, value: `order ${n}` }));
      await producer.sendAll('orders', orders(300));
      await producer.sendAll('orders', [
        {
          partition: 0,
          key: MARKUP,
          value: '{"id":9007199254740993}',
          headers: [{ key: MARKUP, value: MARKUP }],
        },
        { partition: 0, value: Buffer.from([0xff, 0, 1]) },
        { partition: 0, key: 'gone', value: null },
        { partition: 0, value: `\u202eturned ${'wide '.repeat(20_000)}` },
      ]);
      const consumer = clients.consumer({ groupId: 'billing', clientId: MARKUP, autoCommit: false });
      await admin.alterGroupOffsets(
        'billing',
        [0, 1, 2].map((partition) => ({ topic: 'orders', partition, to: 40 })),
      );
      consumer.subscribe(['orders']);
      await expect.poll(async () => (await consumer.poll()).length, { timeout: 30_000 }).toBeGreaterThan(0);

      const page = await openTab(browser, cluster.httpUrl, '#/topics');
      await shows(main(page), /orders\s+In sync\s+3\s+3/);
      await inspect(page, 'topics-busy');
      await page.getByLabel('Filter by name').fill('UNU');
      await link(page, 'orders').waitFor({ state: 'detached' });
      await link(page, 'unused').click();
      await link(page, 'Browse').click();
      await shows(main(page), 'No records here');
      await inspect(page, 'browse-empty');
      await link(page, 'Settings').click();
      await shows(main(page), /cleanup\.policy\s+delete/);
      await inspect(page, 'settings');

      await page.goto(`${cluster.httpUrl}/console#/topics/orders`);
      await shows(page.getByRole('region', { name: 'Tail' }), /\\u202eturned.*null.*ff 00 01/s);
      await inspect(page, 'topic-busy');
      await link(page, 'Browse').click();
      await page.getByLabel('Start from').selectOption('offset');
      await page.getByRole('spinbutton', { name: 'Partition' }).fill('0');
      await page.getByRole('spinbutton', { name: 'Offset' }).fill('10');
      await button(page, 'Show').click();
      await shows(rows(page).first(), /order 30$/);
      await link(page, 'Newer').click();
      await shows(rows(page).first(), /order 180$/);
      await inspect(page, 'browse-busy');
      await button(page, 'Open offset 100 of partition 0').click();
      await shows(page.getByRole('dialog'), `${MARKUP} = ${MARKUP}`);
      await shows(page.getByRole('dialog'), '"id": 9007199254740993');
      await inspect(page, 'record');
      await page.keyboard.press('Escape');

      await link(page, 'Groups').click();
      await shows(main(page), /billing\s+Stable\s+orders\s+1\s+184/);
      await inspect(page, 'groups-busy');
      await link(page, 'billing').click();
      await shows(page.getByRole('region', { name: 'Members' }), MARKUP);
      await producer.sendAll('orders', orders(300));
      await shows(page.getByRole('figure'), 'from 184 to 484');
      await inspect(page, 'group-busy');

      await cluster.stopBroker(2);
      await link(page, 'Cluster').click();
      await shows(main(page), /2 of 3.*Broker 2\s+Down.*Under-replicated/s);
      await inspect(page, 'cluster-busy');

      await cluster.stopBroker(3);
      await shows(main(page), /Refusing writes.*1 of 3.*No writes: below min ISR/s);
      expect(await main(page).innerText()).not.toContain('Ready for writes');
      await shows(page.getByRole('banner'), 'partitions refuse writes');
      await inspect(page, 'cluster-refusing');
      await link(page, 'Topics').click();
      await shows(main(page), /orders\s+3 refusing writes/);
      await link(page, 'orders').click();
      await shows(main(page), /ISR 1 of 3\s+No writes: below min ISR/);
      await inspect(page, 'topic-refusing');
    },
    LONG_TEST_MS,
  );

  test('while one partition is offline, the tail shows the others', async () => {
    const cluster = await start({ brokers: 2 });
    const clients = clientsOf(cluster);
    const { partitions } = await clients
      .admin()
      .createTopic({ name: 'frail', partitions: 2, replicationFactor: 1 });
    await clients.producer().sendAll(
      'frail',
      [0, 1].map((partition) => ({ partition, value: `in ${partition}` })),
    );
    await cluster.stopBroker(partitions[0].replicas[0]);
    const page = await openTab(browser, cluster.httpUrl, '#/topics/frail');
    const tail = page.getByRole('region', { name: 'Tail' });
    await shows(page.getByRole('group', { name: 'Partition 0', exact: true }), 'Offline');
    await shows(tail, /Interrupted.*in 1/s);
    await inspect(page, 'topic-offline');
    await cluster.startBroker(partitions[0].replicas[0]);
    await shows(tail, /Following.*in 0/s);
  });

  test('once no broker answers, it says so, and its old figures are dimmed and dated', async () => {
    const cluster = await start();
    const page = await openTab(browser, cluster.httpUrl);
    await shows(main(page), /feature level 2.*Ready for writes.*All are live.*Controller\s+Active/s);
    const figure = page.locator('.figure').first();
    const colourOf = () => figure.evaluate((element) => getComputedStyle(element).color);
    const freshColour = await colourOf();

    await cluster.stopBroker(1);
    await shows(page.getByRole('banner'), 'No broker answers');
    await shows(page.getByRole('alert').first(), /Reaching a broker.*Check that the brokers are running/);
    await shows(main(page), /Not current\. These figures are from \d{4}-\d\d-\d\d \d\d:\d\d:\d\d/);
    expect(await main(page).innerText()).not.toMatch(/login|All are live|Ready for writes/);
    expect(await colourOf()).not.toBe(freshColour);
    await inspect(page, 'cluster-silent');

    await cluster.startBroker(1);
    await shows(page.getByRole('banner'), 'Healthy');
    expect(await main(page).innerText()).not.toContain('Not current');
  });

  test('deleting a topic takes its name, and a lost gateway is said to be lost', async () => {
    const cluster = await start();
    await fetch(`${cluster.httpUrl}/v1/topics/doomed/records`, { method: 'POST', body: '{"value": 1}' });
    const status = async () => (await fetch(`${cluster.httpUrl}/v1/topics/doomed`)).status;
    const page = await openTab(browser, cluster.httpUrl, '#/topics/doomed');
    await button(page, 'Delete…').click();
    await field(page, 'Type its name to confirm').fill('other');
    await button(page, 'Delete topic').click();
    await shows(page.getByRole('dialog'), 'Nothing was deleted');
    expect(await status()).toBe(200);
    await field(page, 'Type its name to confirm').fill('doomed');
    await button(page, 'Delete topic').click();
    await shows(main(page), 'No topics yet');
    await page.goBack();
    await shows(main(page), 'No such topic');
    expect(await status()).toBe(404);

    await cluster.close();
    await shows(page.getByRole('banner'), 'Gateway unreachable');
    await inspect(page, 'unreachable');
  });

  test('with authentication on, it shows nothing before a login, and then only what the user may see', async () => {
    const cluster = await start({ adminPassword: 'the admin password' });
    const admin = clientsOf(cluster).admin({
      sasl: { mechanism: 'SCRAM-SHA-256', username: 'admin', password: 'the admin password' },
    });
    for (const name of ['open', 'secret']) await admin.createTopic({ name });
    await admin.setUser({ name: 'ada', password: 'ada’s pässword' });
    await admin.createAcls([
      { principal: 'User:ada', resourceType: 'topic', resourceName: 'open', operation: 'read' },
    ]);

    const page = await openTab(browser, cluster.httpUrl, '#/topics');
    const logIn = async (password) => {
      await field(page, 'User').fill('ada');
      await page.getByLabel('Password').fill(password);
      await page.keyboard.press('Enter');
    };
    await logIn('wrong');
    await shows(page.getByRole('alert'), /password/);
    await inspect(page, 'login');
    await logIn('ada’s pässword');
    await link(page, 'open').waitFor();
    expect(await main(page).innerText()).not.toContain('secret');

    await link(page, 'open').click();
    await page.reload();
    await field(page, 'Value').fill('not allowed');
    await button(page, 'Send').click();
    await shows(page.getByRole('region', { name: 'Produce' }).getByRole('alert'), 'not_authorized');

    await button(page, 'Log out').click();
    await shows(main(page), 'This cluster requires a login');
    expect(await page.evaluate('sessionStorage.length + localStorage.length')).toBe(0);
  });
});
