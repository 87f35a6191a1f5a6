import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { type Authority, makeAuthority } from './certificates.ts';
import { freePort } from './helpers.ts';
import { tempDir } from './janitor.ts';
import { type Settings, startKafka } from './kafka.ts';

export interface SecureKafkaOptions {
  /** Of the superuser `admin`, for every mechanism. Letters, digits and hyphens. */
  adminPassword: string;
  /** Default: a new one. */
  authority?: Authority;
  settings?: Settings;
}

export interface SecureKafka {
  /** The SASL_SSL listener. */
  readonly bootstrap: string;
  /** The SASL_PLAINTEXT listener. */
  readonly plainBootstrap: string;
  readonly authority: Authority;
  output(): string;
  stop(): Promise<void>;
}

const SECURITY = 'org.apache.kafka.common.security';

/**
 * One Apache Kafka broker that wants a login and denies by default, with its StandardAuthorizer. Users that are
 * added later can log in by SCRAM only, since Kafka keeps those of PLAIN in its settings.
 */
export async function startSecureKafka(options: SecureKafkaOptions): Promise<SecureKafka> {
  const { adminPassword, authority = await makeAuthority() } = options;
  const { cert, key } = await authority.issue();
  const keystore = join(tempDir('keystore'), 'broker.pem');
  await writeFile(keystore, key + cert);
  const port = await freePort(2);
  const [bootstrap, plainBootstrap] = [`127.0.0.1:${port}`, `127.0.0.1:${port + 1}`];
  const logins = ['sasl_ssl', 'sasl_plaintext'].flatMap((listener) =>
    Object.entries({
      plain: `plain.PlainLoginModule required user_admin="${adminPassword}";`,
      'scram-sha-256': 'scram.ScramLoginModule required;',
      'scram-sha-512': 'scram.ScramLoginModule required;',
    }).map(([mechanism, module]): [string, string] => [
      `listener.name.${listener}.${mechanism}.sasl.jaas.config`,
      `${SECURITY}.${module}`,
    ]),
  );
  const cluster = await startKafka({
    moreListeners: `SASL_SSL://${bootstrap},SASL_PLAINTEXT://${plainBootstrap}`,
    formatArgs: ['256', '512'].flatMap((bits) => [
      '--add-scram',
      `SCRAM-SHA-${bits}=[name=admin,password=${adminPassword}]`,
    ]),
    settings: {
      'listener.security.protocol.map':
        'PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SASL_PLAINTEXT:SASL_PLAINTEXT',
      'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
      // The broker reaches its own controller without a login.
      'super.users': 'User:admin;User:ANONYMOUS',
      'sasl.enabled.mechanisms': 'PLAIN,SCRAM-SHA-256,SCRAM-SHA-512',
      ...Object.fromEntries(logins),
      'ssl.keystore.type': 'PEM',
      'ssl.keystore.location': keystore,
      'offsets.topic.num.partitions': 3,
      ...options.settings,
    },
  });
  const output = (): string => cluster.broker(1).output();
  return { bootstrap, plainBootstrap, authority, output, stop: () => cluster.destroy() };
}
