import { type Browser, chromium } from 'playwright-core';
import { findOnPath } from '../support/programs.ts';

/** These keep the browser from calling its makers. */
const OFFLINE = [
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--disable-quic',
];

export function launchChromium(): Promise<Browser> {
  const executablePath = findOnPath('chromium');
  if (executablePath === undefined) throw new Error('There is no chromium on PATH');
  return chromium.launch({
    executablePath,
    args: [...OFFLINE, '--no-first-run', '--disable-gpu', '--disable-lcd-text'],
  });
}
