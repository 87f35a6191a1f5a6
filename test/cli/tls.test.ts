import { expect, onTestFinished, test } from 'vitest';
import { clientsOf } from '../client/support.ts';
import { describeWith, makeAuthority, run, startHighwater, tlsArgs } from '../support/index.ts';

describeWith(['openssl', 'curl'], 'dev with a certificate for localhost alone', () => {
  test('advertises that name, and prints commands that work', async () => {
    const authority = await makeAuthority();
    const server = await startHighwater({ args: tlsArgs(await authority.issue(['localhost']), authority) });
    onTestFinished(() => server.stop());
    await expect.poll(() => server.output().match(/^ +curl .*https:\/\/localhost:.*$/gm)).toHaveLength(2);
    const [produce, read] = server.output().match(/^ +curl .*$/gm);
    const options = { check: true, env: { no_proxy: 'localhost' } };
    await run('sh', ['-c', produce], options);
    expect((await run('sh', ['-c', read], options)).stdout).toContain('"hello"');
    const metrics = `curl --cacert ${authority.caFile} ${/Metrics +(\S+)/.exec(server.output())[1]}`;
    expect((await run('sh', ['-c', metrics], options)).stdout).toMatch(/^kafka_brokers 1$/m);

    const clients = clientsOf({ bootstrap: /Kafka +(\S+)/.exec(server.output())[1] });
    const { brokers } = await clients.admin({ tls: { ca: authority.ca } }).describeCluster();
    expect(brokers).toMatchObject([{ host: 'localhost' }]);
  });
});
