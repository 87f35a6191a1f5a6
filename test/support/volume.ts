/** Small real file systems. Each is mounted in a namespace of its own, and goes with the process that holds it. */
import { spawnSync } from 'node:child_process';
import { closeSync, openSync, rmSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, onTestFinished } from 'vitest';
import { Daemon } from './child.ts';
import { tempDir } from './janitor.ts';
import { run } from './run.ts';

export interface Volume {
  /** Where any process finds it. */
  readonly path: string;
  /** Takes every free byte, as another program would. */
  fill(): void;
  free(): void;
}

export interface Ext4Volume extends Volume {
  /**
   * Mounts a copy of the device, which lacks what is only in the page cache, as after a loss of power.
   * Kill whatever writes to the volume first.
   */
  afterPowerCut(): Promise<Volume>;
}

/** For a suite that mounts volumes. Under CI it fails instead of skipping. */
export function requireMounts(): void {
  beforeEach((context) => {
    const mayMount = spawnSync('unshare', ['--mount', 'losetup', '--find']).status === 0;
    context.skip(!mayMount && !process.env.CI, 'needs Linux and root, to mount small file systems');
  });
}

export function mountTmpfs(sizeBytes: number): Promise<Volume> {
  return mount(['-t', 'tmpfs', '-o', `size=${sizeBytes}`, 'tmpfs']);
}

export async function mountExt4(sizeBytes: number): Promise<Ext4Volume> {
  const folder = tempDir('image');
  const [image, copy] = [join(folder, 'image'), join(folder, 'copy')];
  const format = ['-q', '-b', '4096', '-m', '0', '-E', 'lazy_itable_init=0', image, `${sizeBytes / 1024}k`];
  await run('mkfs.ext4', format, { check: true });
  // With the journal's own commits far apart, only what a program has synced reaches the device.
  const mountImage = (file: string): Promise<Volume> => mount(['-t', 'ext4', '-o', 'loop,commit=600', file]);
  return {
    ...(await mountImage(image)),
    async afterPowerCut() {
      await run('cp', ['--sparse=always', image, copy], { check: true });
      return mountImage(copy);
    },
  };
}

async function mount(args: readonly string[]): Promise<Volume> {
  const folder = tempDir('mount');
  const script = 'mount "$@" && echo mounted && exec sleep 3600';
  const holder = await Daemon.start('unshare', ['--mount', 'sh', '-c', script, 'sh', ...args, folder]);
  onTestFinished(() => holder.kill());
  await holder.waitForOutput(/^mounted$/m, 30_000);
  const path = join(`/proc/${holder.pid}/root`, folder);
  const ballast = join(path, 'ballast');
  return { path, fill: () => appendUntilFull(ballast), free: () => rmSync(ballast) };
}

function appendUntilFull(path: string): void {
  const fd = openSync(path, 'a');
  const bytes = Buffer.alloc(2 ** 20);
  try {
    // A file system may refuse a large write and still take a small one.
    for (const sizeBytes of [bytes.length, 4096, 1]) {
      try {
        for (;;) writeSync(fd, bytes, 0, sizeBytes);
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'ENOSPC') throw error;
      }
    }
  } finally {
    closeSync(fd);
  }
}
