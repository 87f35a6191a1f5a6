import { type Browser, chromium } from 'playwright-core';
import { findOnPath } from '../support/programs.ts';

/** These keep the browser from calling its makers. */
const OFFLINE = [
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--disable-quic',
];

/** With `keepsPages` it has a back-forward cache, as users' browsers do. Playwright turns that off. */
export function launchChromium({ keepsPages = false } = {}): Promise<Browser> {
  const executablePath = findOnPath('chromium');
  if (executablePath === undefined) throw new Error('There is no chromium on PATH');
  return chromium.launch({
    executablePath,
    ignoreDefaultArgs: keepsPages ? ['--disable-back-forward-cache'] : [],
    args: [...OFFLINE, '--no-first-run', '--disable-gpu', '--disable-lcd-text'],
  });
}
