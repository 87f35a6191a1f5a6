import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { cacheDir, repoRoot } from './paths.ts';

export const kafkaInstallation = {
  pom: join(repoRoot, 'scripts', 'kafka', 'pom.xml'),
  libs: join(cacheDir, 'kafka', 'libs'),
  /** A file in `libs` that holds the digest of the pom the jars came from. */
  stamp: 'pom.sha256',
  /** Kafka's classes as the JVM holds them in memory. With it, a tool or broker starts in under half the time. */
  classArchive: join(cacheDir, 'kafka', 'libs', 'classes.jsa'),
};

export function pomDigest(): string {
  return createHash('sha256').update(readFileSync(kafkaInstallation.pom)).digest('hex');
}

/** False too when the pom has changed since the jars were fetched. */
export function kafkaIsInstalled(): boolean {
  const stamp = join(kafkaInstallation.libs, kafkaInstallation.stamp);
  return existsSync(stamp) && readFileSync(stamp, 'utf8') === pomDigest();
}

/** The folder that holds the jars. */
export function kafkaLibs(): string {
  if (!kafkaIsInstalled()) throw new Error('Apache Kafka is not installed. Run: npm run kafka:install');
  return kafkaInstallation.libs;
}

export function kafkaClasspath(): string {
  return join(kafkaLibs(), '*');
}
