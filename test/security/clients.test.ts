/** Third-party clients over TLS, with a user and ACLs that Kafka's own tools made. */
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { SASL_MECHANISMS } from '@highwater/transport';
import { Kafka, logLevel, Partitioners } from 'kafkajs';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import {
  ADMIN,
  describeWith,
  kcat,
  makeAuthority,
  runJava,
  runKafkaTool,
  startSecureHighwater,
  tempDir,
  tlsArgs,
} from '../support/index.ts';

const PASSWORD = 'alices-password-41';

interface Attempt {
  mechanism: string;
  password: string;
  authority: { ca: string; caFile: string };
  topic: string;
  group: string;
}

describeWith(['kafka', 'kcat'], 'with TLS and authentication', () => {
  let server, sound: Attempt, faults: Record<string, Attempt>, adminConfig: string;

  const tool = (main: string, ...args: string[]) =>
    runKafkaTool(main, ['--bootstrap-server', server.bootstrap, '--command-config', adminConfig, ...args]);
  const configs = (...args: string[]) =>
    tool('org.apache.kafka.tools.ConfigCommand', '--entity-type', 'users', '--entity-name', 'alice', ...args);
  const acls = (...args: string[]) => tool('org.apache.kafka.tools.AclCommand', ...args);

  beforeAll(async () => {
    const [authority, stranger] = await Promise.all([makeAuthority(), makeAuthority()]);
    server = await startSecureHighwater({
      args: tlsArgs(await authority.issue()),
      settings: { 'num.partitions': 1, 'group.initial.rebalance.delay.ms': 0 },
    });
    sound = {
      mechanism: 'SCRAM-SHA-512',
      password: PASSWORD,
      authority,
      topic: 'alice-orders',
      group: 'alice-group',
    };
    faults = {
      password: { ...sound, password: 'a-wrong-password' },
      certificate: { ...sound, authority: stranger },
      topic: { ...sound, topic: 'payroll' },
      group: { ...sound, group: 'payroll' },
    };
    adminConfig = join(tempDir('tools'), 'admin.properties');
    const lines = [
      'security.protocol=SASL_SSL',
      'ssl.truststore.type=PEM',
      `ssl.truststore.location=${authority.caFile}`,
      'sasl.mechanism=SCRAM-SHA-256',
      `sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username="admin" password="${ADMIN.password}";`,
    ];
    await writeFile(adminConfig, lines.join('\n'));
    const credentials = `SCRAM-SHA-256=[iterations=8192,password=${PASSWORD}],SCRAM-SHA-512=[password=${PASSWORD}]`;
    const prefixes = ['--resource-pattern-type', 'prefixed', '--topic', 'alice-', '--group', 'alice-'];
    await Promise.all([
      configs('--alter', '--add-config', credentials),
      acls('--add', '--allow-principal', 'User:alice', '--producer', '--consumer', ...prefixes),
    ]);
  }, 120_000);
  afterAll(() => server.stop());

  const eachMechanism = (client: string) =>
    Object.fromEntries(
      SASL_MECHANISMS.map((mechanism) => [
        mechanism,
        { ...sound, mechanism, topic: `alice-${client}-${mechanism}`, group: `alice-${client}-${mechanism}` },
      ]),
    );

  test('Java', async () => {
    const cases = Object.entries({ ...eachMechanism('java'), ...faults }).map(([name, one]) =>
      [name, one.authority.caFile, one.mechanism, 'alice', one.password, one.topic, one.group].join(),
    );
    const { stdout } = await runJava(join(import.meta.dirname, 'SecureClients.java'), [
      server.bootstrap,
      ...cases,
    ]);
    expect(stdout.trim().split('\n')).toEqual([
      ...SASL_MECHANISMS.map((mechanism) => `${mechanism}=ok`),
      'password=SaslAuthenticationException',
      'certificate=SslAuthenticationException',
      'topic=TopicAuthorizationException',
      'group=GroupAuthorizationException',
    ]);
  });

  async function kcatRoundTrip({ mechanism, password, authority, topic, group }: Attempt): Promise<string> {
    const settings = {
      'security.protocol': 'sasl_ssl',
      'ssl.ca.location': authority.caFile,
      'sasl.mechanism': mechanism,
      'sasl.username': 'alice',
      'sasl.password': password,
    };
    const args = [
      '-b',
      server.bootstrap,
      ...Object.entries(settings).flatMap((pair) => ['-X', pair.join('=')]),
    ];
    await kcat([...args, '-P', '-t', topic], { input: 'tide\n' });
    return String(
      (await kcat([...args, '-G', group, '-X', 'auto.offset.reset=earliest', '-c', '1', '-q', topic])).stdout,
    );
  }

  test('kcat', async () => {
    for (const attempt of Object.values(eachMechanism('kcat')))
      expect(await kcatRoundTrip(attempt)).toBe('tide\n');
    await expect(kcatRoundTrip(faults.password)).rejects.toThrow(
      /SASL authentication error: Authentication failed/,
    );
    // Only the end of librdkafka's message is the same in every run.
    await expect(kcatRoundTrip(faults.certificate)).rejects.toThrow(
      /certificate verify failed.* in state SSL_HANDSHAKE/,
    );
    await expect(kcatRoundTrip(faults.topic)).rejects.toThrow('Broker: Topic authorization failed');
    await expect(kcatRoundTrip(faults.group)).rejects.toThrow(
      /Group authorization failed|no DESCRIBE permission on the group/,
    );
  });

  async function kafkajsRoundTrip({
    mechanism,
    password,
    authority,
    topic,
    group,
  }: Attempt): Promise<string> {
    const kafka = new Kafka({
      brokers: [server.bootstrap],
      ssl: { ca: authority.ca },
      sasl: { mechanism: mechanism.toLowerCase(), username: 'alice', password },
      logLevel: logLevel.NOTHING,
      connectionTimeout: 20_000,
      retry: { initialRetryTime: 10, retries: 5, restartOnFailure: async () => false },
    });
    const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
    const consumer = kafka.consumer({ groupId: group, maxWaitTimeInMs: 50 });
    onTestFinished(async () => void (await Promise.all([producer.disconnect(), consumer.disconnect()])));
    await producer.connect();
    await producer.send({ topic, messages: [{ value: 'tide' }] });
    await consumer.subscribe({ topic, fromBeginning: true });
    return new Promise((resolve, reject) => {
      consumer.on(consumer.events.CRASH, ({ payload }) => reject(payload.error));
      consumer.run({ eachMessage: async ({ message }) => resolve(String(message.value)) }).catch(reject);
    });
  }

  test('KafkaJS', async () => {
    for (const attempt of Object.values(eachMechanism('js')))
      expect(await kafkajsRoundTrip(attempt)).toBe('tide');
    await expect(kafkajsRoundTrip(faults.password)).rejects.toMatchObject({
      name: 'KafkaJSSASLAuthenticationError',
    });
    await expect(kafkajsRoundTrip(faults.certificate)).rejects.toThrow(
      'unable to verify the first certificate',
    );
    await expect(kafkajsRoundTrip(faults.topic)).rejects.toThrow('Topic authorization failed');
    // KafkaJS only logs the refusal, and throws this.
    await expect(kafkajsRoundTrip(faults.group)).rejects.toThrow('Failed to find group coordinator');
  });

  test("Kafka's tools show what they made, and take it away", async () => {
    const [user, listed] = await Promise.all([
      configs('--describe'),
      acls('--list', '--principal', 'User:alice'),
    ]);
    expect(user.stdout.match(/SCRAM-SHA[\w=-]+/g).sort()).toEqual([
      'SCRAM-SHA-256=iterations=8192',
      'SCRAM-SHA-512=iterations=4096',
    ]);
    expect(listed.stdout).toContain('(principal=User:alice, host=*, operation=WRITE, permissionType=ALLOW)');
    await Promise.all([
      configs('--alter', '--delete-config', 'SCRAM-SHA-512'),
      acls('--remove', '--force', '--resource-pattern-type', 'prefixed', '--topic', 'alice-'),
    ]);
    await expect(kcatRoundTrip(sound)).rejects.toThrow('SASL authentication error');
    await expect(kcatRoundTrip({ ...sound, mechanism: 'PLAIN' })).rejects.toThrow(
      'Topic authorization failed',
    );
  });
});
