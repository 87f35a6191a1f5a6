import { join } from 'node:path';
import { kafkaClasspath, kafkaInstallation } from './kafka-jars.ts';
import { run, type RunOptions, type RunResult } from './run.ts';

/** The class archive is made with these too. */
export const smallJvmOptions = [
  '-XX:TieredStopAtLevel=1',
  '-XX:+UseSerialGC',
  '-XX:-UsePerfData',
  '-Xmx768m',
];

/** Trades peak speed for a quick start. An archive that is missing, or from another JDK, is passed over in silence. */
export const quickJvmOptions = [
  ...smallJvmOptions,
  `-XX:SharedArchiveFile=${kafkaInstallation.classArchive}`,
  '-Xlog:cds*=off',
];

/** Arguments to `java` that run a class or source file with Kafka's jars, logging warnings to stderr. */
export function javaArgs(main: string, args: readonly string[], jvmOptions = quickJvmOptions): string[] {
  const logging = `-Dlog4j2.configurationFile=${join(import.meta.dirname, 'log4j2.properties')}`;
  return [...jvmOptions, logging, '-Dfile.encoding=UTF-8', '-cp', kafkaClasspath(), main, ...args];
}

/** Runs a class such as `org.apache.kafka.tools.TopicCommand`. A failure rejects unless `check` is false. */
export function runKafkaTool(
  mainClass: string,
  args: readonly string[] = [],
  options?: RunOptions,
): Promise<RunResult> {
  return run('java', javaArgs(mainClass, args), { check: true, ...options });
}

/** Compiles and runs one `.java` file against Kafka's jars. A failure rejects unless `check` is false. */
export function runJava(
  sourceFile: string,
  args: readonly string[] = [],
  options?: RunOptions,
): Promise<RunResult> {
  return runKafkaTool(sourceFile, args, options);
}
