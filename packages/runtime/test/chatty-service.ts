/** Logs about 4 MB in one turn, prints its metrics, logs once more when it is sent a line, and ends with its input. */
import { createLogger, scraper } from '../src/index.ts';

const logger = createLogger({ level: 'info' });
for (let index = 0; index < 4000; index++) logger.info({ index }, 'x'.repeat(1000));
console.log(await scraper(() => [])());
process.stdin.on('data', () => logger.info('again'));
