import { readFileSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { prepareHighwater } from '../../../test/support/highwater.ts';
import { Daemon, eventually, repoRoot, run, runHighwater, tempDir } from '../../../test/support/index.ts';

const LINE_COUNT = 4000;
const DROPPED = /^highwater_dropped_log_lines_total (\d+)$/m;

/** Runs the service under a shell script, in which `$0` is `path` and `"$@"` the service. */
async function chatty(script: string, path = '') {
  const service = [process.execPath, '--import', 'tsx', join(import.meta.dirname, 'chatty-service.ts')];
  const daemon = await Daemon.start('sh', ['-c', script, path, ...service], { cwd: repoRoot });
  onTestFinished(async () => void (await daemon.kill()));
  return { daemon, droppedCount: Number((await daemon.waitForOutput(DROPPED, 40_000))[1]) };
}

async function fifo(): Promise<string> {
  const path = join(tempDir('log'), 'fifo');
  await run('mkfifo', [path], { check: true });
  return path;
}

describe.skipIf(process.platform !== 'linux')('a log line that cannot be written', () => {
  test('to a pipe without a reader is dropped and counted', async () => {
    const { droppedCount } = await chatty('exec 3<>"$0" 2>"$0" 3<&-; exec "$@"', await fifo());
    expect(droppedCount).toBe(LINE_COUNT);
  });

  test('to a pipe that nobody drains waits up to a bound, and arrives whole and in order', async () => {
    const path = await fifo();
    const { droppedCount } = await chatty('exec "$@" 2<>"$0"', path);
    expect(droppedCount).toBeGreaterThan(LINE_COUNT / 2);
    const keptCount = LINE_COUNT - droppedCount;
    const { stdout } = await run('head', ['-n', String(keptCount), path]);
    const indexes = stdout
      .split('\n', keptCount)
      .map((line) => (JSON.parse(line) as { index: number }).index);
    expect(indexes).toEqual([...Array(keptCount).keys()]);
  });

  test('to a pipe that nobody drains does not keep the process from ending', async () => {
    const { daemon } = await chatty('exec "$@" 2<>"$0" </dev/null', await fifo());
    expect(await daemon.exited).toEqual({ code: 0, signal: null });
  });

  test('to a file that is full is dropped, and the next starts on a line of its own', async () => {
    const path = join(tempDir('log'), 'log');
    const { daemon, droppedCount } = await chatty('ulimit -f 4000; exec "$@" 2>>"$0"', path);
    expect(readFileSync(path, 'utf8').split('\n').length - 1 + droppedCount).toBe(LINE_COUNT);
    truncateSync(path, 10);
    daemon.write('\n');
    await eventually(() => expect(readFileSync(path, 'utf8')).toMatch(/^.{10}\n\{.*"again"\}\n$/));
  });

  test('does not end a cluster, and neither does its banner', async () => {
    const wrapper = [
      'sh',
      '-c',
      'echo "Kafka localhost:0 HTTP http://localhost:0"; exec "$@" >/dev/full 2>&1',
      'sh',
    ];
    const server = await prepareHighwater({ wrapper, args: ['--log-level', 'info'] });
    onTestFinished(() => server.kill());
    await server.restart();
    await eventually(() => fetch(server.metricsUrl));
    const created = await runHighwater(['topics', 'create', 'orders', '--bootstrap', server.bootstrap]);
    expect(created).toMatchObject({ code: 0 });
    const metrics = await (await fetch(server.metricsUrl)).text();
    expect(Number(DROPPED.exec(metrics)?.[1])).toBeGreaterThan(0);
    await server.stop();
  });
});
