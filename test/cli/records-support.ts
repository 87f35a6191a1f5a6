import { Admin } from '@highwater/client';
import { afterAll, beforeAll } from 'vitest';
import {
  Daemon,
  type HighwaterProcess,
  highwaterCli,
  kcat,
  runBinary,
  startHighwater,
  uniqueName,
} from '../support/index.ts';

export const numbered = (count: number, width = 0) =>
  Array.from({ length: count }, (_, index) => `${String(index + 1).padStart(width, '0')}\n`).join('');

/** One server for a test file, and ways to run `produce`, `consume` and kcat against it. */
export function useRecordsRig() {
  let server: HighwaterProcess;
  let admin: Admin;
  let env: Record<string, string>;
  beforeAll(async () => {
    server = await startHighwater();
    admin = new Admin({ bootstrap: server.bootstrap });
    env = { NODE: process.execPath, CLI: await highwaterCli(), HIGHWATER_BOOTSTRAP: server.bootstrap };
  });
  afterAll(async () => {
    await admin.close();
    await server.stop();
  });
  const bash = (script: string) => ['-o', 'pipefail', '-c', script.replace(/\bhw\b/g, '"$NODE" "$CLI"')];

  return {
    server: () => server,
    admin: () => admin,
    /** In `script`, `hw` is the command. */
    async shell(script: string, input?: string | Buffer) {
      const { code, stdout, stderr } = await runBinary('bash', bash(script), { env, input });
      return { code, stdout: stdout.toString(), stderr, bytes: stdout };
    },
    start: (script: string) => Daemon.start('bash', bash(script), { env }),
    async newTopic(partitions = 1, config: Record<string, string> = {}) {
      return (await admin.createTopic({ name: uniqueName('records'), partitions, config })).name;
    },
    /** What kcat finds, with each byte as one character. */
    async stored(topic: string, format = '%s\n') {
      const args = ['-b', server.bootstrap, '-C', '-e', '-q', '-Z', '-X', 'fetch.wait.max.ms=5'];
      return (await kcat([...args, '-t', topic, '-f', format])).stdout.toString('latin1');
    },
    async store(topic: string, input: string | Buffer, ...args: string[]) {
      await kcat(['-b', server.bootstrap, '-P', '-t', topic, ...args], { input });
    },
  };
}
