/**
 * Kills the programs and removes the temporary folders that this process leaves behind, however it ends.
 * Exit handlers miss a SIGKILL, so the work falls to a shell that waits for its input to close.
 */
import { spawn } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Each line of input lists every live process group, so only the last line counts. */
const script = `
  while read -r line; do groups=$line; done
  for group in $groups; do kill -s KILL -- "-$group"; done
  rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }
`;

const liveGroups = new Set<number>();
let running: { input: Socket; tempRoot: string } | undefined;

function janitor(): { input: Socket; tempRoot: string } {
  if (running) return running;
  const tempRoot = mkdtempSync(join(tmpdir(), 'highwater-'));
  const shell = spawn('sh', ['-c', script, 'janitor', tempRoot], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const input = shell.stdin as Socket;
  shell.unref();
  input.unref();
  return (running = { input, tempRoot });
}

/** Call the returned function once the group has ended, because its id may then be reused. */
export function watchProcessGroup(groupId: number): () => void {
  const report = (): void => {
    janitor().input.write(`${[...liveGroups].join(' ')}\n`);
  };
  liveGroups.add(groupId);
  report();
  return () => {
    if (liveGroups.delete(groupId)) report();
  };
}

/** Does now what would be done when this process ends. */
export function sweep(): void {
  running?.input.end();
  running = undefined;
  liveGroups.clear();
}

/** A new empty folder that is removed when this test file or process ends. */
export function tempDir(prefix = 'dir'): string {
  return mkdtempSync(join(janitor().tempRoot, `${prefix}-`));
}

/** Remembers what `make` gives for as long as a temporary folder lasts. A module may outlive that. */
export function oncePerSweep<T>(make: () => T): () => T {
  const made = new WeakMap<object, T>();
  return () => {
    const value = made.get(janitor()) ?? make();
    made.set(janitor(), value);
    return value;
  };
}
