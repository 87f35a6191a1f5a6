/** Fetches Apache Kafka's jars with Maven, from whichever repository Maven is set up to use. */
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../test/support/helpers.ts';
import { tempDir } from '../test/support/janitor.ts';
import { javaArgs, smallJvmOptions } from '../test/support/java.ts';
import { kafkaInstallation, kafkaIsInstalled, pomDigest } from '../test/support/kafka-jars.ts';
import { run } from '../test/support/run.ts';

function install(): void {
  const { pom, libs, stamp } = kafkaInstallation;
  // An interrupted download must not look like an installation, so the jars move into place last.
  const staging = `${libs}.partial`;
  rmSync(staging, { recursive: true, force: true });
  mkdirSync(staging, { recursive: true });

  const goal = ['dependency:copy-dependencies', `-DoutputDirectory=${staging}`];
  const maven = spawnSync('mvn', ['--batch-mode', '--quiet', '--file', pom, ...goal], { stdio: 'inherit' });
  if (maven.status !== 0) {
    console.error(
      maven.error
        ? `Cannot run Maven (${maven.error.message}). Install it with Java 17 or later: apt-get install maven, or brew install maven.`
        : 'Maven could not fetch Apache Kafka. Its output is above.',
    );
    process.exit(1);
  }

  writeFileSync(join(staging, stamp), pomDigest());
  rmSync(libs, { recursive: true, force: true });
  renameSync(staging, libs);
}

async function archiveClasses(): Promise<void> {
  const staging = `${kafkaInstallation.classArchive}.partial`;
  const port = await freePort(2);
  const program = join(import.meta.dirname, 'kafka', 'Rehearsal.java');
  const options = [...smallJvmOptions, `-XX:ArchiveClassesAtExit=${staging}`];
  const args = javaArgs(program, [tempDir(), String(port), String(port + 1)], options);
  await run('java', args, { check: true, timeoutMs: 300_000 });
  renameSync(staging, kafkaInstallation.classArchive);
}

if (!kafkaIsInstalled()) install();
if (!existsSync(kafkaInstallation.classArchive)) await archiveClasses();
console.log(`Apache Kafka is in ${kafkaInstallation.libs}`);
