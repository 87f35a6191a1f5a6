/** `npm run docs`: writes docs/reference from the code. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { referencePages } from './pages.ts';
import { ROOT } from './source.ts';

for (const [name, text] of Object.entries(await referencePages()))
  writeFileSync(join(ROOT, 'docs/reference', name), text);
