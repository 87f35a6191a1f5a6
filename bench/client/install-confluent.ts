import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { run } from '../../test/support/run.ts';
import { CONFLUENT_PACKAGE, confluentDir, loadConfluent } from './confluent.ts';

const VERSION = '1.11.1';
const INSTALL_TIMEOUT_MS = 30 * 60_000;

/**
 * Installs Confluent's client unless it is there, and returns its versions. Its install script downloads a binary
 * from outside npm or compiles one, which is why it is kept out of package.json.
 */
export async function installConfluent(): Promise<string> {
  const stamp = join(confluentDir, 'installed.txt');
  if (!existsSync(stamp) || readFileSync(stamp, 'utf8') !== VERSION) {
    console.error(`Installing ${CONFLUENT_PACKAGE} ${VERSION} into ${confluentDir}`);
    mkdirSync(confluentDir, { recursive: true });
    const args = [
      'install',
      '--prefix',
      confluentDir,
      '--no-package-lock',
      `${CONFLUENT_PACKAGE}@${VERSION}`,
    ];
    const { code, stderr } = await run('npm', args, { cwd: confluentDir, timeoutMs: INSTALL_TIMEOUT_MS });
    if (code !== 0) {
      throw new Error(
        `${stderr.slice(-3000)}\nCannot install ${CONFLUENT_PACKAGE}. Set BUILD_LIBRDKAFKA=0 to compile it ` +
          'against an installed librdkafka, or name the other clients with --client.',
      );
    }
    writeFileSync(stamp, VERSION);
  }
  return `${CONFLUENT_PACKAGE} ${VERSION} on librdkafka ${loadConfluent().librdkafkaVersion}`;
}
